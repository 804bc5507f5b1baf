/* The verbs of the qtether command. ARGV[0] is the verb; the result is the exit status. */
#pragma once

int wrap_main(int argc, char **argv);
int farm_main(int argc, char **argv);
int run_main(int argc, char **argv);
int status_main(int argc, char **argv);
int why_main(int argc, char **argv);
int qsub_main(int argc, char **argv);
int config_main(int argc, char **argv);
int install_main(int argc, char **argv);
int uninstall_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
