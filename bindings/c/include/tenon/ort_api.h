/* ONNX Runtime's binary interface, as libtenon.so offers it.
 *
 *   const OrtApi* ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
 *
 * Names, layouts and numbers are ONNX Runtime's, so a program may include either project's header.
 * The functions are listed in <tenon/ort_api_slots.inc>.
 *
 * Errors. An OrtStatus* is NULL on success. The caller passes any other to ReleaseStatus.
 *
 * Ownership. A non-const object that a function gives out is the caller's, to be passed to its
 * Release function, in any order; Release accepts NULL. The default allocator is never released.
 * Const results belong to the object that they came from. Text from a function that takes an
 * allocator is freed with that allocator. An allocator must outlive the tensors that it allocated.
 *
 * Threads. Any number of threads may use a session at once, and read any other object.
 * RunOptionsSetTerminate may be called during a run.
 */
#ifndef TENON_ORT_API_H_
#define TENON_ORT_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The newest version whose functions are listed here. GetApi accepts later ones too. */
#define ORT_API_VERSION 29

#ifdef __cplusplus
/* With a fixed type, C++ may hold and then refuse any number that a C caller passes. */
#define TENON_ENUM(name) enum name : int
extern "C" {
#else
#define TENON_ENUM(name) enum name
#endif

/* clang-format off */
/* ONNX's numbering up to 23, and not after: see TenonElementTypeFromOnnx in <tenon/tenon.h>. */
typedef TENON_ENUM(ONNXTensorElementDataType) {
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED = 0,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 = 2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8 = 3,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16 = 4,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16 = 5,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 = 6,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 = 7,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING = 8,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL = 9,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 = 10,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE = 11,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32 = 12,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64 = 13,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64 = 14,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128 = 15,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 = 16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN = 17,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ = 18,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2 = 19,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ = 20,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4 = 21,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4 = 22,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 = 23,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 = 24,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 = 25,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0 = 26,
} ONNXTensorElementDataType;

typedef TENON_ENUM(ONNXType) {
  ONNX_TYPE_UNKNOWN = 0,
  ONNX_TYPE_TENSOR = 1,
  ONNX_TYPE_SEQUENCE = 2,
  ONNX_TYPE_MAP = 3,
  ONNX_TYPE_OPAQUE = 4,
  ONNX_TYPE_SPARSETENSOR = 5,
  ONNX_TYPE_OPTIONAL = 6,
} ONNXType;

typedef TENON_ENUM(OrtErrorCode) {
  ORT_OK = 0,
  ORT_FAIL = 1,
  ORT_INVALID_ARGUMENT = 2,
  ORT_NO_SUCHFILE = 3,
  ORT_NO_MODEL = 4,
  ORT_ENGINE_ERROR = 5,
  ORT_RUNTIME_EXCEPTION = 6,
  ORT_INVALID_PROTOBUF = 7,
  ORT_MODEL_LOADED = 8,
  ORT_NOT_IMPLEMENTED = 9,
  ORT_INVALID_GRAPH = 10,
  ORT_EP_FAIL = 11,
  ORT_MODEL_LOAD_CANCELED = 12,
  ORT_MODEL_REQUIRES_COMPILATION = 13,
  ORT_NOT_FOUND = 14,
  ORT_DEVICE_RESET = 15,
} OrtErrorCode;

typedef TENON_ENUM(OrtLoggingLevel) {
  ORT_LOGGING_LEVEL_VERBOSE = 0,
  ORT_LOGGING_LEVEL_INFO = 1,
  ORT_LOGGING_LEVEL_WARNING = 2,
  ORT_LOGGING_LEVEL_ERROR = 3,
  ORT_LOGGING_LEVEL_FATAL = 4,
} OrtLoggingLevel;

typedef TENON_ENUM(GraphOptimizationLevel) {
  ORT_DISABLE_ALL = 0,
  ORT_ENABLE_BASIC = 1,
  ORT_ENABLE_EXTENDED = 2,
  ORT_ENABLE_LAYOUT = 3,
  ORT_ENABLE_ALL = 99,
} GraphOptimizationLevel;

typedef TENON_ENUM(ExecutionMode) {
  ORT_SEQUENTIAL = 0,
  ORT_PARALLEL = 1,
} ExecutionMode;

typedef TENON_ENUM(OrtLanguageProjection) {
  ORT_PROJECTION_C = 0,
  ORT_PROJECTION_CPLUSPLUS = 1,
  ORT_PROJECTION_CSHARP = 2,
  ORT_PROJECTION_PYTHON = 3,
  ORT_PROJECTION_JAVA = 4,
  ORT_PROJECTION_WINML = 5,
  ORT_PROJECTION_NODEJS = 6,
} OrtLanguageProjection;

typedef TENON_ENUM(OrtAllocatorType) {
  OrtInvalidAllocator = -1,
  OrtDeviceAllocator = 0,
  OrtArenaAllocator = 1,
  OrtReadOnlyAllocator = 2,
} OrtAllocatorType;

typedef TENON_ENUM(OrtMemType) {
  OrtMemTypeCPUInput = -2,
  OrtMemTypeCPUOutput = -1,
  OrtMemTypeCPU = -1,
  OrtMemTypeDefault = 0,
} OrtMemType;

typedef TENON_ENUM(OrtMemoryInfoDeviceType) {
  OrtMemoryInfoDeviceType_CPU = 0,
  OrtMemoryInfoDeviceType_GPU = 1,
  OrtMemoryInfoDeviceType_FPGA = 2,
  OrtMemoryInfoDeviceType_NPU = 3,
} OrtMemoryInfoDeviceType;

typedef TENON_ENUM(OrtDeviceMemoryType) {
  OrtDeviceMemoryType_DEFAULT = 0,
  OrtDeviceMemoryType_HOST_ACCESSIBLE = 5,
} OrtDeviceMemoryType;

typedef TENON_ENUM(OrtCudnnConvAlgoSearch) {
  OrtCudnnConvAlgoSearchExhaustive = 0,
  OrtCudnnConvAlgoSearchHeuristic = 1,
  OrtCudnnConvAlgoSearchDefault = 2,
} OrtCudnnConvAlgoSearch;

typedef TENON_ENUM(OrtSparseFormat) {
  ORT_SPARSE_UNDEFINED = 0,
  ORT_SPARSE_COO = 1,
  ORT_SPARSE_CSRC = 2,
  ORT_SPARSE_BLOCK_SPARSE = 4,
} OrtSparseFormat;

typedef TENON_ENUM(OrtSparseIndicesFormat) {
  ORT_SPARSE_COO_INDICES = 0,
  ORT_SPARSE_CSR_INNER_INDICES = 1,
  ORT_SPARSE_CSR_OUTER_INDICES = 2,
  ORT_SPARSE_BLOCK_SPARSE_INDICES = 3,
} OrtSparseIndicesFormat;

typedef TENON_ENUM(OrtOpAttrType) {
  ORT_OP_ATTR_UNDEFINED = 0,
  ORT_OP_ATTR_INT = 1,
  ORT_OP_ATTR_INTS = 2,
  ORT_OP_ATTR_FLOAT = 3,
  ORT_OP_ATTR_FLOATS = 4,
  ORT_OP_ATTR_STRING = 5,
  ORT_OP_ATTR_STRINGS = 6,
  ORT_OP_ATTR_GRAPH = 7,
  ORT_OP_ATTR_TENSOR = 8,
} OrtOpAttrType;

typedef TENON_ENUM(OrtCustomOpInputOutputCharacteristic) {
  INPUT_OUTPUT_REQUIRED = 0,
  INPUT_OUTPUT_OPTIONAL = 1,
  INPUT_OUTPUT_VARIADIC = 2,
} OrtCustomOpInputOutputCharacteristic;

typedef TENON_ENUM(OrtHardwareDeviceType) {
  OrtHardwareDeviceType_CPU = 0,
  OrtHardwareDeviceType_GPU = 1,
  OrtHardwareDeviceType_NPU = 2,
} OrtHardwareDeviceType;

#undef TENON_ENUM
/* clang-format on */

typedef struct OrtApi OrtApi;
typedef struct OrtCompileApi OrtCompileApi;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtInteropApi OrtInteropApi;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtLoraAdapter OrtLoraAdapter;
typedef struct OrtMapTypeInfo OrtMapTypeInfo;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtOp OrtOp;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtOptionalTypeInfo OrtOptionalTypeInfo;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSequenceTypeInfo OrtSequenceTypeInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtShapeInferContext OrtShapeInferContext;
typedef struct OrtStatus OrtStatus;
typedef struct OrtSyncStream OrtSyncStream;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTrainingApi OrtTrainingApi;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef OrtStatus* OrtStatusPtr;

/* A program may fill one in itself. Tenon calls only Alloc, Free, Info and GetStats. */
typedef struct OrtAllocator {
  uint32_t version; /* ORT_API_VERSION. */
  void* (*Alloc)(struct OrtAllocator* self, size_t size);
  void (*Free)(struct OrtAllocator* self, void* address);
  const OrtMemoryInfo* (*Info)(const struct OrtAllocator* self);
  void* (*Reserve)(struct OrtAllocator* self, size_t size);
  OrtStatus* (*GetStats)(const struct OrtAllocator* self, OrtKeyValuePairs** out);
  void* (*AllocOnStream)(struct OrtAllocator* self, size_t size, OrtSyncStream* stream);
  OrtStatus* (*Shrink)(struct OrtAllocator* self);
} OrtAllocator;

/* Called from any thread, but never from two at once. */
typedef void (*OrtLoggingFunction)(void* state, OrtLoggingLevel level, const char* category,
                                   const char* log_id, const char* location, const char* message);

/* A program's own threads. Each calls work(argument), and is joined once. NULL is a failure. */
typedef const struct OrtCustomHandleType* OrtCustomThreadHandle;
typedef void (*OrtThreadWorkerFn)(void* argument);
typedef OrtCustomThreadHandle (*OrtCustomCreateThreadFn)(void* state, OrtThreadWorkerFn work,
                                                         void* argument);
typedef void (*OrtCustomJoinThreadFn)(OrtCustomThreadHandle thread);

/* Owns `status`. After a failure, `output_count` is 0. It may release the session. */
typedef void (*RunAsyncCallbackFn)(void* state, OrtValue** outputs, size_t output_count,
                                   OrtStatus* status);

#include <tenon/ort_custom_op.inc>
#include <tenon/ort_provider_options.inc>

/* The type of a slot that is not built. Its parameter is never defined, so a call does not compile,
 * and the slot can get its real signature later without breaking any program. */
struct TenonNotBuilt;
typedef void (*TenonUnbuiltSlot)(struct TenonNotBuilt);

struct OrtApi {
#define TENON_CALL(name, ...) OrtStatus* (*name)(__VA_ARGS__);
#define TENON_PLAIN(result, name, ...) result (*name)(__VA_ARGS__);
#define TENON_UNBUILT(name) TenonUnbuiltSlot name;
#define TENON_INERT(name) TenonUnbuiltSlot name;
#include <tenon/ort_api_slots.inc>
};

typedef struct OrtApiBase {
  /* One table serves every version from 1 on. It lives as long as the process. */
  const OrtApi* (*GetApi)(uint32_t version);
  /* "1.<ORT_API_VERSION>.0". Tenon's own version is in GetBuildInfoString. */
  const char* (*GetVersionString)(void);
} OrtApiBase;

/* What a library of custom operators exports as RegisterCustomOps. */
typedef OrtStatus* (*RegisterCustomOpsFn)(OrtSessionOptions* options, const OrtApiBase* base);

__attribute__((visibility("default"))) const OrtApiBase* OrtGetApiBase(void);

#define TENON_APPEND(name, Argument)                \
  __attribute__((visibility("default"))) OrtStatus* \
  OrtSessionOptionsAppendExecutionProvider_##name(OrtSessionOptions* options, Argument argument);
#include <tenon/ort_provider_symbols.inc>

#ifdef __cplusplus
}
#endif

#endif /* TENON_ORT_API_H_ */
