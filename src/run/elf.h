/* Reads facts from a program's file. A file that is not an ELF program gives none. */
#ifndef RUN_ELF_H
#define RUN_ELF_H

#include "run/program.h"

/* Adds the files of the programs that a command names. It tries each of the first words, since
 * wrappers and interpreters come before the real program. */
void elf_find_programs(const char *directory, const struct strings *command, struct strings *files);
/* Adds the folders of its DT_RPATH or DT_RUNPATH, as they are written. */
void elf_run_path(const char *file, struct strings *folders);
/* Tells whether the name of one of its dynamic symbols contains this text, in either letter
 * case. */
bool elf_mentions(const char *file, const char *text);

#endif
