/* The verbs of the qtether command. ARGV[0] is the verb; the result is the exit status. */
#pragma once

int wrap_main(char **argv);
int farm_main(char **argv);
int farm_control_main(char **argv);
int run_main(char **argv);
int alloc_main(char **argv);
int status_main(char **argv);
int steps_main(char **argv);
int why_main(char **argv);
int qsub_main(char **argv);
int config_main(char **argv);
int install_main(char **argv);
int uninstall_main(char **argv);
int doctor_main(char **argv);
