/* Finds files by their place relative to the library that includes this. */
#ifndef TENON_COMPAT_BESIDE_H_
#define TENON_COMPAT_BESIDE_H_

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TENON_LIBRARY "libtenon.so"
#ifndef TENON_WAY_TO_LIB
#define TENON_WAY_TO_LIB "../../"
#endif
#define TENON_LIBRARY_FROM_HERE TENON_WAY_TO_LIB TENON_LIBRARY

/* Gives the real path. Links to this library are followed first. False if there is no such file. */
static bool FindBeside(const char* relative, char found[PATH_MAX]) {
  static const char kInThisLibrary = 0;
  Dl_info self;
  char folder[PATH_MAX];
  char joined[PATH_MAX];
  if (dladdr(&kInThisLibrary, &self) == 0 || realpath(self.dli_fname, folder) == NULL) return false;
  *strrchr(folder, '/') = '\0';
  return snprintf(joined, PATH_MAX, "%s/%s", folder, relative) < PATH_MAX &&
         realpath(joined, found) != NULL;
}

#endif /* TENON_COMPAT_BESIDE_H_ */
