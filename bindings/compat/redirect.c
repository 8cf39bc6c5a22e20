/* For LD_AUDIT: whichever copy of ONNX Runtime a process goes to load, it gets Tenon's instead.
 * See rtld-audit(7). */
#include <link.h>

#include "beside.h"

static char forwarder[PATH_MAX];
static char tenon[PATH_MAX];

/* libonnxruntime.so with any version, and with the hash that auditwheel puts into names. */
static bool IsOnnxRuntime(const char* file) {
  static const char kStem[] = "libonnxruntime";
  if (strncmp(file, kStem, strlen(kStem)) != 0) return false;
  const char* rest = file + strlen(kStem);
  if (rest[0] == '-' && strspn(rest + 1, "0123456789abcdef") == 8) rest += 1 + 8;
  if (strncmp(rest, ".so", 3) != 0) return false;
  return rest[3 + strspn(rest + 3, ".0123456789")] == '\0';
}

__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
  if (FindBeside("libonnxruntime.so", forwarder) && FindBeside(TENON_LIBRARY_FROM_HERE, tenon)) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
  }
  /* To go on would run the program on its own ONNX Runtime, with nothing to show for it. */
  fputs("tenon: the install lacks libonnxruntime.so or " TENON_LIBRARY "\n", stderr);
  _Exit(EXIT_FAILURE);
}

__attribute__((visibility("default"))) char* la_objsearch(const char* name, uintptr_t* cookie,
                                                          unsigned flag) {
  (void)cookie;
  (void)flag;
  /* A redirected forwarder is told the path that was asked for, and so cannot look beside itself.
   */
  if (strcmp(name, TENON_LIBRARY) == 0) return tenon;
  /* A bare name stays, since symbol versions refer to it. It comes again, as paths to try. */
  const char* const slash = strrchr(name, '/');
  return slash != NULL && IsOnnxRuntime(slash + 1) ? forwarder : (char*)name;
}
