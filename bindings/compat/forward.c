/* libonnxruntime.so: ONNX Runtime's symbols, each of which calls libtenon.so's. That library is
 * opened privately, so that its dependencies, such as protobuf, stay out of the program's scope. */
#include <pthread.h>
#include <tenon/ort_api.h>

#include "beside.h"

static void* tenon;

static void Open(void) {
  char path[PATH_MAX];
  const bool is_in_install = FindBeside(TENON_LIBRARY_FROM_HERE, path);
  tenon = dlopen(is_in_install ? path : TENON_LIBRARY, RTLD_NOW | RTLD_LOCAL);
}

/* Callers of OrtGetApiBase do not check its result, so without Tenon they could only crash. */
static void* Find(const char* name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, Open);
  void* const function = tenon != NULL ? dlsym(tenon, name) : NULL;
  if (function != NULL) return function;
  const char* const cause = dlerror();
  fprintf(stderr, "tenon: this libonnxruntime.so needs " TENON_LIBRARY ": %s\n",
          cause != NULL ? cause : "it did not load");
  _Exit(EXIT_FAILURE);
}

#define TENON_ORIGINAL(name) ((__typeof__(&name))Find(#name))

const OrtApiBase* OrtGetApiBase(void) { return TENON_ORIGINAL(OrtGetApiBase)(); }

#define TENON_APPEND(name, Argument)                                                           \
  OrtStatus* OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions* options,       \
                                                             Argument argument) {              \
    return TENON_ORIGINAL(OrtSessionOptionsAppendExecutionProvider_##name)(options, argument); \
  }
#include <tenon/ort_provider_symbols.inc>
