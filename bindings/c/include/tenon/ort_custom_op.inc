/* A part of <tenon/ort_api.h>: an operator that a program defines.
 *
 * It must outlive the sessions that use it. A kernel is made for each node, and many threads may
 * call Compute on it at once. Its OrtKernelInfo lasts as long as it does. A C++ exception from any
 * of these functions becomes an error. */

typedef struct OrtCustomOp OrtCustomOp;
struct OrtCustomOp {
  uint32_t version; /* The ORT_API_VERSION that it was built with. Later fields are not read. */
  void* (*CreateKernel)(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info);
  const char* (*GetName)(const OrtCustomOp* op);
  const char* (*GetExecutionProviderType)(const OrtCustomOp* op); /* NULL is the CPU. */
  /* An undefined type allows any. Such an output has the type of the last such input. */
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp* op, size_t index);
  size_t (*GetInputTypeCount)(const OrtCustomOp* op);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp* op, size_t index);
  size_t (*GetOutputTypeCount)(const OrtCustomOp* op);
  void (*KernelCompute)(void* kernel, OrtKernelContext* context);
  void (*KernelDestroy)(void* kernel);

  /* From version 8. The rest may be NULL. */
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp* op,
                                                                 size_t index);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp* op,
                                                                  size_t index);
  /* From version 13. */
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp* op, size_t index);
  /* From version 14. */
  int (*GetVariadicInputMinArity)(const OrtCustomOp* op);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp* op);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp* op);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp* op);
  /* From version 16. Each is called in place of its first form. */
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                               void** kernel);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext* context);
  /* From version 17. A node gets the latest start that its opset allows, whatever the end. */
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp* op, OrtShapeInferContext* context);
  int (*GetStartVersion)(const OrtCustomOp* op);
  int (*GetEndVersion)(const OrtCustomOp* op);
  /* From version 18. An output never has an input's memory. An alias begins as a copy of its input.
   */
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  size_t (*GetAliasMap)(int** inputs, int** outputs);
  void (*ReleaseAliasMap)(int* inputs, int* outputs);
};
