/* libterm.so, for allreduce.c. */
int term(int rank);

int term(int rank)
{
    return rank + 1;
}
