/* What the launcher reads from a program's file. A file that is no ELF program has nothing. */
#ifndef RUN_ELF_H
#define RUN_ELF_H

#include "run/program.h"

/* Adds the files of the programs that a command names. Wrappers and interpreters come early in it,
 * so its first words are all tried. */
void elf_find_programs(const char *directory, const struct strings *command, struct strings *files);
/* Adds the folders of its DT_RPATH or DT_RUNPATH, as they are written. */
void elf_run_path(const char *file, struct strings *folders);
/* Whether the name of one of its dynamic symbols contains this text, in either case. */
bool elf_mentions(const char *file, const char *text);

#endif
