/* The slots of OrtApi, in order. Whoever includes this file defines four macros, and the file
 * undefines them:
 *
 *   TENON_CALL(Name, parameters...)           built; returns an OrtStatus*
 *   TENON_PLAIN(Result, Name, parameters...)  built; returns something else
 *   TENON_UNBUILT(Name)                       not built; returns ORT_NOT_IMPLEMENTED
 *   TENON_INERT(Name)                         not built, and has no status to say so: it does
 *                                             nothing, and returns zero or NULL
 */
/* clang-format off */

/* Version 1, from slot 0. */
TENON_PLAIN(OrtStatus*, CreateStatus, OrtErrorCode code, const char* message)
TENON_PLAIN(OrtErrorCode, GetErrorCode, const OrtStatus* status)
TENON_PLAIN(const char*, GetErrorMessage, const OrtStatus* status)
TENON_CALL(CreateEnv, OrtLoggingLevel level, const char* log_id, OrtEnv** out)
TENON_CALL(CreateEnvWithCustomLogger, OrtLoggingFunction logger, void* logger_state,
           OrtLoggingLevel level, const char* log_id, OrtEnv** out)
/* Status: no effect, since Tenon has no telemetry */
TENON_CALL(EnableTelemetryEvents, const OrtEnv* env)
/* Status: no effect, since Tenon has no telemetry */
TENON_CALL(DisableTelemetryEvents, const OrtEnv* env)
TENON_CALL(CreateSession, const OrtEnv* env, const char* path, const OrtSessionOptions* options,
           OrtSession** out)
TENON_CALL(CreateSessionFromArray, const OrtEnv* env, const void* bytes, size_t size,
           const OrtSessionOptions* options, OrtSession** out)
TENON_CALL(Run, OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
           const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
           size_t output_count, OrtValue** outputs)
TENON_CALL(CreateSessionOptions, OrtSessionOptions** out)
TENON_CALL(SetOptimizedModelFilePath, OrtSessionOptions* options, const char* path)
TENON_CALL(CloneSessionOptions, const OrtSessionOptions* options, OrtSessionOptions** out)
TENON_CALL(SetSessionExecutionMode, OrtSessionOptions* options, ExecutionMode mode)
TENON_CALL(EnableProfiling, OrtSessionOptions* options, const char* file_prefix)
TENON_CALL(DisableProfiling, OrtSessionOptions* options)
TENON_CALL(EnableMemPattern, OrtSessionOptions* options)
TENON_CALL(DisableMemPattern, OrtSessionOptions* options)
TENON_CALL(EnableCpuMemArena, OrtSessionOptions* options)
TENON_CALL(DisableCpuMemArena, OrtSessionOptions* options)
TENON_CALL(SetSessionLogId, OrtSessionOptions* options, const char* id)
/* Status: no effect, since the verbose level has no finer grades */
TENON_CALL(SetSessionLogVerbosityLevel, OrtSessionOptions* options, int level)
TENON_CALL(SetSessionLogSeverityLevel, OrtSessionOptions* options, int level)
TENON_CALL(SetSessionGraphOptimizationLevel, OrtSessionOptions* options,
           GraphOptimizationLevel level)
TENON_CALL(SetIntraOpNumThreads, OrtSessionOptions* options, int count)
TENON_CALL(SetInterOpNumThreads, OrtSessionOptions* options, int count)
TENON_CALL(CreateCustomOpDomain, const char* name, OrtCustomOpDomain** out)
TENON_CALL(CustomOpDomain_Add, OrtCustomOpDomain* domain, const OrtCustomOp* op)
TENON_CALL(AddCustomOpDomain, OrtSessionOptions* options, OrtCustomOpDomain* domain)
TENON_CALL(RegisterCustomOpsLibrary, OrtSessionOptions* options, const char* path, void** handle)
TENON_CALL(SessionGetInputCount, const OrtSession* session, size_t* out)
TENON_CALL(SessionGetOutputCount, const OrtSession* session, size_t* out)
TENON_CALL(SessionGetOverridableInitializerCount, const OrtSession* session, size_t* out)
TENON_CALL(SessionGetInputTypeInfo, const OrtSession* session, size_t index, OrtTypeInfo** out)
TENON_CALL(SessionGetOutputTypeInfo, const OrtSession* session, size_t index, OrtTypeInfo** out)
TENON_CALL(SessionGetOverridableInitializerTypeInfo, const OrtSession* session, size_t index,
           OrtTypeInfo** out)
TENON_CALL(SessionGetInputName, const OrtSession* session, size_t index, OrtAllocator* allocator,
           char** out)
TENON_CALL(SessionGetOutputName, const OrtSession* session, size_t index, OrtAllocator* allocator,
           char** out)
TENON_CALL(SessionGetOverridableInitializerName, const OrtSession* session, size_t index,
           OrtAllocator* allocator, char** out)
TENON_CALL(CreateRunOptions, OrtRunOptions** out)
/* Status: no effect, since the verbose level has no finer grades */
TENON_CALL(RunOptionsSetRunLogVerbosityLevel, OrtRunOptions* options, int level)
TENON_CALL(RunOptionsSetRunLogSeverityLevel, OrtRunOptions* options, int level)
TENON_CALL(RunOptionsSetRunTag, OrtRunOptions* options, const char* tag)
TENON_CALL(RunOptionsGetRunLogVerbosityLevel, const OrtRunOptions* options, int* out)
TENON_CALL(RunOptionsGetRunLogSeverityLevel, const OrtRunOptions* options, int* out)
TENON_CALL(RunOptionsGetRunTag, const OrtRunOptions* options, const char** out)
TENON_CALL(RunOptionsSetTerminate, OrtRunOptions* options)
TENON_CALL(RunOptionsUnsetTerminate, OrtRunOptions* options)
TENON_CALL(CreateTensorAsOrtValue, OrtAllocator* allocator, const int64_t* dims, size_t rank,
           ONNXTensorElementDataType type, OrtValue** out)
TENON_CALL(CreateTensorWithDataAsOrtValue, const OrtMemoryInfo* memory, void* data, size_t size,
           const int64_t* dims, size_t rank, ONNXTensorElementDataType type, OrtValue** out)
TENON_CALL(IsTensor, const OrtValue* value, int* out)
TENON_CALL(GetTensorMutableData, OrtValue* value, void** out)
TENON_CALL(FillStringTensor, OrtValue* value, const char* const* strings, size_t count)
TENON_CALL(GetStringTensorDataLength, const OrtValue* value, size_t* out)
TENON_CALL(GetStringTensorContent, const OrtValue* value, void* buffer, size_t size,
           size_t* offsets, size_t count)
TENON_CALL(CastTypeInfoToTensorInfo, const OrtTypeInfo* info, const OrtTensorTypeAndShapeInfo** out)
TENON_CALL(GetOnnxTypeFromTypeInfo, const OrtTypeInfo* info, ONNXType* out)
TENON_CALL(CreateTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo** out)
TENON_CALL(SetTensorElementType, OrtTensorTypeAndShapeInfo* info, ONNXTensorElementDataType type)
TENON_CALL(SetDimensions, OrtTensorTypeAndShapeInfo* info, const int64_t* dims, size_t rank)
TENON_CALL(GetTensorElementType, const OrtTensorTypeAndShapeInfo* info,
           ONNXTensorElementDataType* out)
TENON_CALL(GetDimensionsCount, const OrtTensorTypeAndShapeInfo* info, size_t* out)
TENON_CALL(GetDimensions, const OrtTensorTypeAndShapeInfo* info, int64_t* dims, size_t capacity)
TENON_CALL(GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo* info, const char** names,
           size_t capacity)
TENON_CALL(GetTensorShapeElementCount, const OrtTensorTypeAndShapeInfo* info, size_t* out)
TENON_CALL(GetTensorTypeAndShape, const OrtValue* value, OrtTensorTypeAndShapeInfo** out)
TENON_CALL(GetTypeInfo, const OrtValue* value, OrtTypeInfo** out)
TENON_CALL(GetValueType, const OrtValue* value, ONNXType* out)
TENON_CALL(CreateMemoryInfo, const char* name, OrtAllocatorType allocator_type, int id,
           OrtMemType memory_type, OrtMemoryInfo** out)
TENON_CALL(CreateCpuMemoryInfo, OrtAllocatorType allocator_type, OrtMemType memory_type,
           OrtMemoryInfo** out)
TENON_CALL(CompareMemoryInfo, const OrtMemoryInfo* a, const OrtMemoryInfo* b, int* out)
TENON_CALL(MemoryInfoGetName, const OrtMemoryInfo* memory, const char** out)
TENON_CALL(MemoryInfoGetId, const OrtMemoryInfo* memory, int* out)
TENON_CALL(MemoryInfoGetMemType, const OrtMemoryInfo* memory, OrtMemType* out)
TENON_CALL(MemoryInfoGetType, const OrtMemoryInfo* memory, OrtAllocatorType* out)
TENON_CALL(AllocatorAlloc, OrtAllocator* allocator, size_t size, void** out)
TENON_CALL(AllocatorFree, OrtAllocator* allocator, void* address)
TENON_CALL(AllocatorGetInfo, const OrtAllocator* allocator, const OrtMemoryInfo** out)
TENON_CALL(GetAllocatorWithDefaultOptions, OrtAllocator** out)
TENON_CALL(AddFreeDimensionOverride, OrtSessionOptions* options, const char* denotation,
           int64_t size)
TENON_CALL(GetValue, const OrtValue* value, int index, OrtAllocator* allocator, OrtValue** out)
TENON_CALL(GetValueCount, const OrtValue* value, size_t* out)
TENON_CALL(CreateValue, const OrtValue* const* items, size_t count, ONNXType kind, OrtValue** out)
TENON_CALL(CreateOpaqueValue, const char* domain, const char* type, const void* data, size_t size,
           OrtValue** out)
TENON_CALL(GetOpaqueValue, const char* domain, const char* type, const OrtValue* value, void* data,
           size_t size)
TENON_CALL(KernelInfoGetAttribute_float, const OrtKernelInfo* info, const char* name, float* out)
TENON_CALL(KernelInfoGetAttribute_int64, const OrtKernelInfo* info, const char* name, int64_t* out)
TENON_CALL(KernelInfoGetAttribute_string, const OrtKernelInfo* info, const char* name, char* buffer,
           size_t* size)
TENON_CALL(KernelContext_GetInputCount, const OrtKernelContext* context, size_t* out)
TENON_CALL(KernelContext_GetOutputCount, const OrtKernelContext* context, size_t* out)
TENON_CALL(KernelContext_GetInput, const OrtKernelContext* context, size_t index,
           const OrtValue** out)
TENON_CALL(KernelContext_GetOutput, OrtKernelContext* context, size_t index, const int64_t* dims,
           size_t rank, OrtValue** out)
TENON_PLAIN(void, ReleaseEnv, OrtEnv* env)
TENON_PLAIN(void, ReleaseStatus, OrtStatus* status)
TENON_PLAIN(void, ReleaseMemoryInfo, OrtMemoryInfo* memory)
TENON_PLAIN(void, ReleaseSession, OrtSession* session)
TENON_PLAIN(void, ReleaseValue, OrtValue* value)
TENON_PLAIN(void, ReleaseRunOptions, OrtRunOptions* options)
TENON_PLAIN(void, ReleaseTypeInfo, OrtTypeInfo* info)
TENON_PLAIN(void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo* info)
TENON_PLAIN(void, ReleaseSessionOptions, OrtSessionOptions* options)
TENON_PLAIN(void, ReleaseCustomOpDomain, OrtCustomOpDomain* domain)

/* Version 2, from slot 102. */
TENON_CALL(GetDenotationFromTypeInfo, const OrtTypeInfo* info, const char** text, size_t* size)
TENON_CALL(CastTypeInfoToMapTypeInfo, const OrtTypeInfo* info, const OrtMapTypeInfo** out)
TENON_CALL(CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo* info, const OrtSequenceTypeInfo** out)
TENON_CALL(GetMapKeyType, const OrtMapTypeInfo* info, ONNXTensorElementDataType* out)
TENON_CALL(GetMapValueType, const OrtMapTypeInfo* info, OrtTypeInfo** out)
TENON_CALL(GetSequenceElementType, const OrtSequenceTypeInfo* info, OrtTypeInfo** out)
TENON_PLAIN(void, ReleaseMapTypeInfo, OrtMapTypeInfo* info)
TENON_PLAIN(void, ReleaseSequenceTypeInfo, OrtSequenceTypeInfo* info)
TENON_CALL(SessionEndProfiling, OrtSession* session, OrtAllocator* allocator, char** out)
TENON_CALL(SessionGetModelMetadata, const OrtSession* session, OrtModelMetadata** out)
TENON_CALL(ModelMetadataGetProducerName, const OrtModelMetadata* metadata, OrtAllocator* allocator,
           char** out)
TENON_CALL(ModelMetadataGetGraphName, const OrtModelMetadata* metadata, OrtAllocator* allocator,
           char** out)
TENON_CALL(ModelMetadataGetDomain, const OrtModelMetadata* metadata, OrtAllocator* allocator,
           char** out)
TENON_CALL(ModelMetadataGetDescription, const OrtModelMetadata* metadata, OrtAllocator* allocator,
           char** out)
TENON_CALL(ModelMetadataLookupCustomMetadataMap, const OrtModelMetadata* metadata,
           OrtAllocator* allocator, const char* key, char** out)
TENON_CALL(ModelMetadataGetVersion, const OrtModelMetadata* metadata, int64_t* out)
TENON_PLAIN(void, ReleaseModelMetadata, OrtModelMetadata* metadata)

/* Version 3, from slot 119. */
TENON_CALL(CreateEnvWithGlobalThreadPools, OrtLoggingLevel level, const char* log_id,
           const OrtThreadingOptions* threading, OrtEnv** out)
TENON_CALL(DisablePerSessionThreads, OrtSessionOptions* options)
TENON_CALL(CreateThreadingOptions, OrtThreadingOptions** out)
TENON_PLAIN(void, ReleaseThreadingOptions, OrtThreadingOptions* threading)
TENON_CALL(ModelMetadataGetCustomMetadataMapKeys, const OrtModelMetadata* metadata,
           OrtAllocator* allocator, char*** keys, int64_t* count)
TENON_CALL(AddFreeDimensionOverrideByName, OrtSessionOptions* options, const char* name,
           int64_t size)

/* Version 4, from slot 125. */
TENON_CALL(GetAvailableProviders, char*** names, int* count)
TENON_CALL(ReleaseAvailableProviders, char** names, int count)

/* Version 5, from slot 127. */
TENON_CALL(GetStringTensorElementLength, const OrtValue* value, size_t index, size_t* out)
TENON_CALL(GetStringTensorElement, const OrtValue* value, size_t size, size_t index, void* buffer)
TENON_CALL(FillStringTensorElement, OrtValue* value, const char* text, size_t index)
TENON_CALL(AddSessionConfigEntry, OrtSessionOptions* options, const char* key, const char* value)
TENON_CALL(CreateAllocator, const OrtSession* session, const OrtMemoryInfo* memory,
           OrtAllocator** out)
TENON_PLAIN(void, ReleaseAllocator, OrtAllocator* allocator)
TENON_CALL(RunWithBinding, OrtSession* session, const OrtRunOptions* options,
           const OrtIoBinding* binding)
TENON_CALL(CreateIoBinding, OrtSession* session, OrtIoBinding** out)
TENON_PLAIN(void, ReleaseIoBinding, OrtIoBinding* binding)
TENON_CALL(BindInput, OrtIoBinding* binding, const char* name, const OrtValue* value)
TENON_CALL(BindOutput, OrtIoBinding* binding, const char* name, const OrtValue* value)
TENON_CALL(BindOutputToDevice, OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory)
TENON_CALL(GetBoundOutputNames, const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer,
           size_t** lengths, size_t* count)
TENON_CALL(GetBoundOutputValues, const OrtIoBinding* binding, OrtAllocator* allocator,
           OrtValue*** values, size_t* count)
TENON_PLAIN(void, ClearBoundInputs, OrtIoBinding* binding)
TENON_PLAIN(void, ClearBoundOutputs, OrtIoBinding* binding)
TENON_CALL(TensorAt, OrtValue* value, const int64_t* indices, size_t rank, void** out)
TENON_CALL(CreateAndRegisterAllocator, OrtEnv* env, const OrtMemoryInfo* memory,
           const OrtArenaCfg* arena)
/* Status: no effect, since Tenon has no telemetry */
TENON_CALL(SetLanguageProjection, const OrtEnv* env, OrtLanguageProjection language)
TENON_CALL(SessionGetProfilingStartTimeNs, const OrtSession* session, uint64_t* out)
TENON_CALL(SetGlobalIntraOpNumThreads, OrtThreadingOptions* threading, int count)
TENON_CALL(SetGlobalInterOpNumThreads, OrtThreadingOptions* threading, int count)
TENON_CALL(SetGlobalSpinControl, OrtThreadingOptions* threading, int allow)

/* Version 6, from slot 150. */
TENON_CALL(AddInitializer, OrtSessionOptions* options, const char* name, const OrtValue* value)
TENON_CALL(CreateEnvWithCustomLoggerAndGlobalThreadPools, OrtLoggingFunction logger,
           void* logger_state, OrtLoggingLevel level, const char* log_id,
           const OrtThreadingOptions* threading, OrtEnv** out)
TENON_CALL(SessionOptionsAppendExecutionProvider_CUDA, OrtSessionOptions* options,
           const OrtCUDAProviderOptions* settings)
TENON_CALL(SessionOptionsAppendExecutionProvider_ROCM, OrtSessionOptions* options,
           const OrtROCMProviderOptions* settings)
TENON_CALL(SessionOptionsAppendExecutionProvider_OpenVINO, OrtSessionOptions* options,
           const OrtOpenVINOProviderOptions* settings)
TENON_CALL(SetGlobalDenormalAsZero, OrtThreadingOptions* threading)
TENON_CALL(CreateArenaCfg, size_t limit, int extend_strategy, int first_region, int most_slack,
           OrtArenaCfg** out)
TENON_PLAIN(void, ReleaseArenaCfg, OrtArenaCfg* arena)

/* Version 7, from slot 158. */
TENON_CALL(ModelMetadataGetGraphDescription, const OrtModelMetadata* metadata,
           OrtAllocator* allocator, char** out)
TENON_CALL(SessionOptionsAppendExecutionProvider_TensorRT, OrtSessionOptions* options,
           const OrtTensorRTProviderOptions* settings)
TENON_CALL(SetCurrentGpuDeviceId, int index)
TENON_CALL(GetCurrentGpuDeviceId, int* out)

/* Version 8, from slot 162. */
TENON_CALL(KernelInfoGetAttributeArray_float, const OrtKernelInfo* info, const char* name,
           float* buffer, size_t* count)
TENON_CALL(KernelInfoGetAttributeArray_int64, const OrtKernelInfo* info, const char* name,
           int64_t* buffer, size_t* count)
TENON_CALL(CreateArenaCfgV2, const char* const* keys, const size_t* values, size_t count,
           OrtArenaCfg** out)
TENON_CALL(AddRunConfigEntry, OrtRunOptions* options, const char* key, const char* value)
TENON_CALL(CreatePrepackedWeightsContainer, OrtPrepackedWeightsContainer** out)
TENON_PLAIN(void, ReleasePrepackedWeightsContainer, OrtPrepackedWeightsContainer* container)
TENON_CALL(CreateSessionWithPrepackedWeightsContainer, const OrtEnv* env, const char* path,
           const OrtSessionOptions* options, OrtPrepackedWeightsContainer* container,
           OrtSession** out)
TENON_CALL(CreateSessionFromArrayWithPrepackedWeightsContainer, const OrtEnv* env,
           const void* bytes, size_t size, const OrtSessionOptions* options,
           OrtPrepackedWeightsContainer* container, OrtSession** out)

/* Version 9, from slot 170. */
TENON_CALL(SessionOptionsAppendExecutionProvider_TensorRT_V2, OrtSessionOptions* options,
           const OrtTensorRTProviderOptionsV2* settings)
TENON_CALL(CreateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2** out)
TENON_CALL(UpdateTensorRTProviderOptions, OrtTensorRTProviderOptionsV2* settings,
           const char* const* keys, const char* const* values, size_t count)
TENON_CALL(GetTensorRTProviderOptionsAsString, const OrtTensorRTProviderOptionsV2* settings,
           OrtAllocator* allocator, char** out)
TENON_PLAIN(void, ReleaseTensorRTProviderOptions, OrtTensorRTProviderOptionsV2* settings)
TENON_CALL(EnableOrtCustomOps, OrtSessionOptions* options)
TENON_CALL(RegisterAllocator, OrtEnv* env, OrtAllocator* allocator)
TENON_CALL(UnregisterAllocator, OrtEnv* env, const OrtMemoryInfo* memory)
TENON_CALL(IsSparseTensor, const OrtValue* value, int* out)
TENON_CALL(CreateSparseTensorAsOrtValue, OrtAllocator* allocator, const int64_t* dims, size_t rank,
           ONNXTensorElementDataType type, OrtValue** out)
TENON_CALL(FillSparseTensorCoo, OrtValue* value, const OrtMemoryInfo* memory,
           const int64_t* values_dims, size_t values_rank, const void* values,
           const int64_t* indices, size_t index_count)
TENON_CALL(FillSparseTensorCsr, OrtValue* value, const OrtMemoryInfo* memory,
           const int64_t* values_dims, size_t values_rank, const void* values, const int64_t* inner,
           size_t inner_count, const int64_t* outer, size_t outer_count)
TENON_CALL(FillSparseTensorBlockSparse, OrtValue* value, const OrtMemoryInfo* memory,
           const int64_t* values_dims, size_t values_rank, const void* values,
           const int64_t* indices_dims, size_t indices_rank, const int32_t* indices)
TENON_CALL(CreateSparseTensorWithValuesAsOrtValue, const OrtMemoryInfo* memory, void* values,
           const int64_t* dims, size_t rank, const int64_t* values_dims, size_t values_rank,
           ONNXTensorElementDataType type, OrtValue** out)
TENON_CALL(UseCooIndices, OrtValue* value, int64_t* indices, size_t index_count)
TENON_CALL(UseCsrIndices, OrtValue* value, int64_t* inner, size_t inner_count, int64_t* outer,
           size_t outer_count)
TENON_CALL(UseBlockSparseIndices, OrtValue* value, const int64_t* indices_dims, size_t indices_rank,
           int32_t* indices)
TENON_CALL(GetSparseTensorFormat, const OrtValue* value, OrtSparseFormat* out)
TENON_CALL(GetSparseTensorValuesTypeAndShape, const OrtValue* value,
           OrtTensorTypeAndShapeInfo** out)
TENON_CALL(GetSparseTensorValues, const OrtValue* value, const void** out)
TENON_CALL(GetSparseTensorIndicesTypeShape, const OrtValue* value, OrtSparseIndicesFormat which,
           OrtTensorTypeAndShapeInfo** out)
TENON_CALL(GetSparseTensorIndices, const OrtValue* value, OrtSparseIndicesFormat which,
           size_t* count, const void** out)

/* Version 10, from slot 192. */
TENON_CALL(HasValue, const OrtValue* value, int* out)
TENON_CALL(KernelContext_GetGPUComputeStream, const OrtKernelContext* context, void** out)
TENON_CALL(GetTensorMemoryInfo, const OrtValue* value, const OrtMemoryInfo** out)
TENON_CALL(GetExecutionProviderApi, const char* name, uint32_t version, const void** out)
TENON_CALL(SessionOptionsSetCustomCreateThreadFn, OrtSessionOptions* options,
           OrtCustomCreateThreadFn create)
TENON_CALL(SessionOptionsSetCustomThreadCreationOptions, OrtSessionOptions* options, void* state)
TENON_CALL(SessionOptionsSetCustomJoinThreadFn, OrtSessionOptions* options,
           OrtCustomJoinThreadFn join)
TENON_CALL(SetGlobalCustomCreateThreadFn, OrtThreadingOptions* threading,
           OrtCustomCreateThreadFn create)
TENON_CALL(SetGlobalCustomThreadCreationOptions, OrtThreadingOptions* threading, void* state)
TENON_CALL(SetGlobalCustomJoinThreadFn, OrtThreadingOptions* threading, OrtCustomJoinThreadFn join)
TENON_CALL(SynchronizeBoundInputs, OrtIoBinding* binding)
TENON_CALL(SynchronizeBoundOutputs, OrtIoBinding* binding)

/* Version 11, from slot 204. */
TENON_CALL(SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions* options,
           const OrtCUDAProviderOptionsV2* settings)
TENON_CALL(CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2** out)
TENON_CALL(UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2* settings, const char* const* keys,
           const char* const* values, size_t count)
TENON_CALL(GetCUDAProviderOptionsAsString, const OrtCUDAProviderOptionsV2* settings,
           OrtAllocator* allocator, char** out)
TENON_PLAIN(void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2* settings)
TENON_CALL(SessionOptionsAppendExecutionProvider_MIGraphX, OrtSessionOptions* options,
           const OrtMIGraphXProviderOptions* settings)

/* Version 12, from slot 210. */
TENON_CALL(AddExternalInitializers, OrtSessionOptions* options, const char* const* names,
           const OrtValue* const* values, size_t count)
TENON_CALL(CreateOpAttr, const char* name, const void* data, int count, OrtOpAttrType type,
           OrtOpAttr** out)
TENON_PLAIN(void, ReleaseOpAttr, OrtOpAttr* attribute)
TENON_CALL(CreateOp, const OrtKernelInfo* info, const char* op_type, const char* domain,
           int version, const char** type_names, const ONNXTensorElementDataType* types,
           int type_count, const OrtOpAttr* const* attributes, int attribute_count, int input_count,
           int output_count, OrtOp** out)
TENON_CALL(InvokeOp, const OrtKernelContext* context, const OrtOp* op,
           const OrtValue* const* inputs, int input_count, OrtValue* const* outputs,
           int output_count)
TENON_PLAIN(void, ReleaseOp, OrtOp* op)
TENON_CALL(SessionOptionsAppendExecutionProvider, OrtSessionOptions* options, const char* name,
           const char* const* keys, const char* const* values, size_t count)
TENON_CALL(CopyKernelInfo, const OrtKernelInfo* info, OrtKernelInfo** out)
TENON_PLAIN(void, ReleaseKernelInfo, OrtKernelInfo* info)

/* Version 13, from slot 219. */
/* Status: returns NULL, as ONNX Runtime does when it is built without training */
TENON_PLAIN(const OrtTrainingApi*, GetTrainingApi, uint32_t version)
TENON_CALL(SessionOptionsAppendExecutionProvider_CANN, OrtSessionOptions* options,
           const OrtCANNProviderOptions* settings)
TENON_CALL(CreateCANNProviderOptions, OrtCANNProviderOptions** out)
TENON_CALL(UpdateCANNProviderOptions, OrtCANNProviderOptions* settings, const char* const* keys,
           const char* const* values, size_t count)
TENON_CALL(GetCANNProviderOptionsAsString, const OrtCANNProviderOptions* settings,
           OrtAllocator* allocator, char** out)
TENON_PLAIN(void, ReleaseCANNProviderOptions, OrtCANNProviderOptions* settings)

/* Version 14, from slot 225. */
TENON_PLAIN(void, MemoryInfoGetDeviceType, const OrtMemoryInfo* memory,
            OrtMemoryInfoDeviceType* out)
TENON_CALL(UpdateEnvWithCustomLogLevel, OrtEnv* env, OrtLoggingLevel level)
TENON_CALL(SetGlobalIntraOpThreadAffinity, OrtThreadingOptions* threading, const char* affinities)
TENON_CALL(RegisterCustomOpsLibrary_V2, OrtSessionOptions* options, const char* path)
TENON_CALL(RegisterCustomOpsUsingFunction, OrtSessionOptions* options, const char* name)
TENON_CALL(KernelInfo_GetInputCount, const OrtKernelInfo* info, size_t* out)
TENON_CALL(KernelInfo_GetOutputCount, const OrtKernelInfo* info, size_t* out)
TENON_CALL(KernelInfo_GetInputName, const OrtKernelInfo* info, size_t index, char* buffer,
           size_t* size)
TENON_CALL(KernelInfo_GetOutputName, const OrtKernelInfo* info, size_t index, char* buffer,
           size_t* size)
TENON_CALL(KernelInfo_GetInputTypeInfo, const OrtKernelInfo* info, size_t index, OrtTypeInfo** out)
TENON_CALL(KernelInfo_GetOutputTypeInfo, const OrtKernelInfo* info, size_t index, OrtTypeInfo** out)
TENON_CALL(KernelInfoGetAttribute_tensor, const OrtKernelInfo* info, const char* name,
           OrtAllocator* allocator, OrtValue** out)
TENON_CALL(HasSessionConfigEntry, const OrtSessionOptions* options, const char* key, int* out)
TENON_CALL(GetSessionConfigEntry, const OrtSessionOptions* options, const char* key, char* buffer,
           size_t* size)

/* Version 15, from slot 239. */
TENON_CALL(SessionOptionsAppendExecutionProvider_Dnnl, OrtSessionOptions* options,
           const OrtDnnlProviderOptions* settings)
TENON_CALL(CreateDnnlProviderOptions, OrtDnnlProviderOptions** out)
TENON_CALL(UpdateDnnlProviderOptions, OrtDnnlProviderOptions* settings, const char* const* keys,
           const char* const* values, size_t count)
TENON_CALL(GetDnnlProviderOptionsAsString, const OrtDnnlProviderOptions* settings,
           OrtAllocator* allocator, char** out)
TENON_PLAIN(void, ReleaseDnnlProviderOptions, OrtDnnlProviderOptions* settings)
TENON_CALL(KernelInfo_GetNodeName, const OrtKernelInfo* info, char* buffer, size_t* size)
TENON_CALL(KernelInfo_GetLogger, const OrtKernelInfo* info, const OrtLogger** out)
TENON_CALL(KernelContext_GetLogger, const OrtKernelContext* context, const OrtLogger** out)
TENON_CALL(Logger_LogMessage, const OrtLogger* logger, OrtLoggingLevel level, const char* message,
           const char* file, int line, const char* function)
TENON_CALL(Logger_GetLoggingSeverityLevel, const OrtLogger* logger, OrtLoggingLevel* out)
TENON_CALL(KernelInfoGetConstantInput_tensor, const OrtKernelInfo* info, size_t index,
           int* is_constant, const OrtValue** out)
TENON_CALL(CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo* info, const OrtOptionalTypeInfo** out)
TENON_CALL(GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo* info, OrtTypeInfo** out)
TENON_CALL(GetResizedStringTensorElementBuffer, OrtValue* value, size_t index, size_t size,
           char** out)
TENON_CALL(KernelContext_GetAllocator, const OrtKernelContext* context, const OrtMemoryInfo* memory,
           OrtAllocator** out)
TENON_PLAIN(const char*, GetBuildInfoString, void)

/* Version 16, from slot 255. */
TENON_CALL(CreateROCMProviderOptions, OrtROCMProviderOptions** out)
TENON_CALL(UpdateROCMProviderOptions, OrtROCMProviderOptions* settings, const char* const* keys,
           const char* const* values, size_t count)
TENON_CALL(GetROCMProviderOptionsAsString, const OrtROCMProviderOptions* settings,
           OrtAllocator* allocator, char** out)
TENON_PLAIN(void, ReleaseROCMProviderOptions, OrtROCMProviderOptions* settings)
TENON_CALL(CreateAndRegisterAllocatorV2, OrtEnv* env, const char* provider,
           const OrtMemoryInfo* memory, const OrtArenaCfg* arena, const char* const* keys,
           const char* const* values, size_t count)
TENON_CALL(RunAsync, OrtSession* session, const OrtRunOptions* options,
           const char* const* input_names, const OrtValue* const* inputs, size_t input_count,
           const char* const* output_names, size_t output_count, OrtValue** outputs,
           RunAsyncCallbackFn callback, void* state)
TENON_CALL(UpdateTensorRTProviderOptionsWithValue, OrtTensorRTProviderOptionsV2* settings,
           const char* key, void* value)
TENON_CALL(GetTensorRTProviderOptionsByName, const OrtTensorRTProviderOptionsV2* settings,
           const char* key, void** out)
TENON_CALL(UpdateCUDAProviderOptionsWithValue, OrtCUDAProviderOptionsV2* settings, const char* key,
           void* value)
TENON_CALL(GetCUDAProviderOptionsByName, const OrtCUDAProviderOptionsV2* settings, const char* key,
           void** out)
TENON_CALL(KernelContext_GetResource, const OrtKernelContext* context, int version, int resource,
           void** out)

/* Version 17, from slot 266. */
TENON_CALL(SetUserLoggingFunction, OrtSessionOptions* options, OrtLoggingFunction logger,
           void* logger_state)
TENON_CALL(ShapeInferContext_GetInputCount, const OrtShapeInferContext* context, size_t* out)
TENON_CALL(ShapeInferContext_GetInputTypeShape, const OrtShapeInferContext* context, size_t index,
           OrtTensorTypeAndShapeInfo** out)
TENON_CALL(ShapeInferContext_GetAttribute, const OrtShapeInferContext* context, const char* name,
           const OrtOpAttr** out)
TENON_CALL(ShapeInferContext_SetOutputTypeShape, const OrtShapeInferContext* context, size_t index,
           const OrtTensorTypeAndShapeInfo* info)
TENON_CALL(SetSymbolicDimensions, OrtTensorTypeAndShapeInfo* info, const char** names, size_t rank)
TENON_CALL(ReadOpAttr, const OrtOpAttr* attribute, OrtOpAttrType type, void* buffer,
           size_t capacity, size_t* size)
TENON_CALL(SetDeterministicCompute, OrtSessionOptions* options, bool deterministic)
TENON_CALL(KernelContext_ParallelFor, const OrtKernelContext* context, void (*body)(void*, size_t),
           size_t count, size_t batch_count, void* state)
TENON_CALL(SessionOptionsAppendExecutionProvider_OpenVINO_V2, OrtSessionOptions* options,
           const char* const* keys, const char* const* values, size_t count)

/* Version 18, from slot 276. */
TENON_CALL(SessionOptionsAppendExecutionProvider_VitisAI, OrtSessionOptions* options,
           const char* const* keys, const char* const* values, size_t count)
TENON_CALL(KernelContext_GetScratchBuffer, const OrtKernelContext* context,
           const OrtMemoryInfo* memory, size_t size, void** out)
TENON_CALL(KernelInfoGetAllocator, const OrtKernelInfo* info, OrtMemType memory_type,
           OrtAllocator** out)
TENON_CALL(AddExternalInitializersFromFilesInMemory, OrtSessionOptions* options,
           const char* const* names, char* const* contents, const size_t* sizes, size_t count)

/* Version 20, from slot 280. */
TENON_CALL(CreateLoraAdapter, const char* path, OrtAllocator* allocator, OrtLoraAdapter** out)
TENON_CALL(CreateLoraAdapterFromArray, const void* bytes, size_t size, OrtAllocator* allocator,
           OrtLoraAdapter** out)
TENON_PLAIN(void, ReleaseLoraAdapter, OrtLoraAdapter* adapter)
TENON_CALL(RunOptionsAddActiveLoraAdapter, OrtRunOptions* options, const OrtLoraAdapter* adapter)
TENON_UNBUILT(SetEpDynamicOptions)

/* Version 22, from slot 285. */
TENON_INERT(ReleaseValueInfo)
TENON_INERT(ReleaseNode)
TENON_INERT(ReleaseGraph)
TENON_INERT(ReleaseModel)
TENON_UNBUILT(GetValueInfoName)
TENON_UNBUILT(GetValueInfoTypeInfo)
TENON_PLAIN(const OrtModelEditorApi*, GetModelEditorApi, void)
TENON_UNBUILT(CreateTensorWithDataAndDeleterAsOrtValue)
TENON_UNBUILT(SessionOptionsSetLoadCancellationFlag)
TENON_PLAIN(const OrtCompileApi*, GetCompileApi, void)
TENON_PLAIN(void, CreateKeyValuePairs, OrtKeyValuePairs** out)
TENON_PLAIN(void, AddKeyValuePair, OrtKeyValuePairs* pairs, const char* key, const char* value)
TENON_PLAIN(const char*, GetKeyValue, const OrtKeyValuePairs* pairs, const char* key)
TENON_PLAIN(void, GetKeyValuePairs, const OrtKeyValuePairs* pairs, const char* const** keys,
            const char* const** values, size_t* count)
TENON_PLAIN(void, RemoveKeyValuePair, OrtKeyValuePairs* pairs, const char* key)
TENON_PLAIN(void, ReleaseKeyValuePairs, OrtKeyValuePairs* pairs)
TENON_CALL(RegisterExecutionProviderLibrary, OrtEnv* env, const char* name, const char* path)
TENON_CALL(UnregisterExecutionProviderLibrary, OrtEnv* env, const char* name)
TENON_CALL(GetEpDevices, const OrtEnv* env, const OrtEpDevice* const** devices, size_t* count)
TENON_CALL(SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions* options, OrtEnv* env,
           const OrtEpDevice* const* devices, size_t device_count, const char* const* keys,
           const char* const* values, size_t count)
TENON_UNBUILT(SessionOptionsSetEpSelectionPolicy)
TENON_UNBUILT(SessionOptionsSetEpSelectionPolicyDelegate)
TENON_PLAIN(OrtHardwareDeviceType, HardwareDevice_Type, const OrtHardwareDevice* hardware)
TENON_PLAIN(uint32_t, HardwareDevice_VendorId, const OrtHardwareDevice* hardware)
TENON_PLAIN(const char*, HardwareDevice_Vendor, const OrtHardwareDevice* hardware)
TENON_PLAIN(uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice* hardware)
TENON_PLAIN(const OrtKeyValuePairs*, HardwareDevice_Metadata, const OrtHardwareDevice* hardware)
TENON_PLAIN(const char*, EpDevice_EpName, const OrtEpDevice* device)
TENON_PLAIN(const char*, EpDevice_EpVendor, const OrtEpDevice* device)
TENON_PLAIN(const OrtKeyValuePairs*, EpDevice_EpMetadata, const OrtEpDevice* device)
TENON_PLAIN(const OrtKeyValuePairs*, EpDevice_EpOptions, const OrtEpDevice* device)
TENON_PLAIN(const OrtHardwareDevice*, EpDevice_Device, const OrtEpDevice* device)
TENON_PLAIN(const OrtEpApi*, GetEpApi, void)

/* Version 23, from slot 318. */
TENON_CALL(GetTensorSizeInBytes, const OrtValue* value, size_t* out)
TENON_CALL(AllocatorGetStats, const OrtAllocator* allocator, OrtKeyValuePairs** out)
TENON_CALL(CreateMemoryInfo_V2, const char* name, OrtMemoryInfoDeviceType device, uint32_t vendor,
           int32_t id, OrtDeviceMemoryType access, size_t alignment,
           OrtAllocatorType allocator_type, OrtMemoryInfo** out)
TENON_PLAIN(OrtDeviceMemoryType, MemoryInfoGetDeviceMemType, const OrtMemoryInfo* memory)
TENON_PLAIN(uint32_t, MemoryInfoGetVendorId, const OrtMemoryInfo* memory)
TENON_UNBUILT(ValueInfo_GetValueProducer)
TENON_UNBUILT(ValueInfo_GetValueNumConsumers)
TENON_UNBUILT(ValueInfo_GetValueConsumers)
TENON_UNBUILT(ValueInfo_GetInitializerValue)
TENON_UNBUILT(ValueInfo_GetExternalInitializerInfo)
TENON_UNBUILT(ValueInfo_IsRequiredGraphInput)
TENON_UNBUILT(ValueInfo_IsOptionalGraphInput)
TENON_UNBUILT(ValueInfo_IsGraphOutput)
TENON_UNBUILT(ValueInfo_IsConstantInitializer)
TENON_UNBUILT(ValueInfo_IsFromOuterScope)
TENON_UNBUILT(Graph_GetName)
TENON_UNBUILT(Graph_GetModelPath)
TENON_UNBUILT(Graph_GetOnnxIRVersion)
TENON_UNBUILT(Graph_GetNumOperatorSets)
TENON_UNBUILT(Graph_GetOperatorSets)
TENON_UNBUILT(Graph_GetNumInputs)
TENON_UNBUILT(Graph_GetInputs)
TENON_UNBUILT(Graph_GetNumOutputs)
TENON_UNBUILT(Graph_GetOutputs)
TENON_UNBUILT(Graph_GetNumInitializers)
TENON_UNBUILT(Graph_GetInitializers)
TENON_UNBUILT(Graph_GetNumNodes)
TENON_UNBUILT(Graph_GetNodes)
TENON_UNBUILT(Graph_GetParentNode)
TENON_UNBUILT(Graph_GetGraphView)
TENON_UNBUILT(Node_GetId)
TENON_UNBUILT(Node_GetName)
TENON_UNBUILT(Node_GetOperatorType)
TENON_UNBUILT(Node_GetDomain)
TENON_UNBUILT(Node_GetSinceVersion)
TENON_UNBUILT(Node_GetNumInputs)
TENON_UNBUILT(Node_GetInputs)
TENON_UNBUILT(Node_GetNumOutputs)
TENON_UNBUILT(Node_GetOutputs)
TENON_UNBUILT(Node_GetNumImplicitInputs)
TENON_UNBUILT(Node_GetImplicitInputs)
TENON_UNBUILT(Node_GetNumAttributes)
TENON_UNBUILT(Node_GetAttributes)
TENON_UNBUILT(Node_GetAttributeByName)
TENON_CALL(OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr* attribute, OrtValue** out)
TENON_CALL(OpAttr_GetType, const OrtOpAttr* attribute, OrtOpAttrType* out)
TENON_CALL(OpAttr_GetName, const OrtOpAttr* attribute, const char** out)
TENON_UNBUILT(Node_GetNumSubgraphs)
TENON_UNBUILT(Node_GetSubgraphs)
TENON_UNBUILT(Node_GetGraph)
TENON_UNBUILT(Node_GetEpName)
TENON_INERT(ReleaseExternalInitializerInfo)
TENON_INERT(ExternalInitializerInfo_GetFilePath)
TENON_INERT(ExternalInitializerInfo_GetFileOffset)
TENON_INERT(ExternalInitializerInfo_GetByteSize)
TENON_PLAIN(const char*, GetRunConfigEntry, const OrtRunOptions* options, const char* key)
TENON_PLAIN(const OrtMemoryInfo*, EpDevice_MemoryInfo, const OrtEpDevice* device,
            OrtDeviceMemoryType access)
TENON_UNBUILT(CreateSharedAllocator)
TENON_UNBUILT(GetSharedAllocator)
TENON_UNBUILT(ReleaseSharedAllocator)
TENON_CALL(GetTensorData, const OrtValue* value, const void** out)
TENON_CALL(GetSessionOptionsConfigEntries, const OrtSessionOptions* options, OrtKeyValuePairs** out)
TENON_CALL(SessionGetMemoryInfoForInputs, const OrtSession* session, const OrtMemoryInfo** out,
           size_t count)
TENON_CALL(SessionGetMemoryInfoForOutputs, const OrtSession* session, const OrtMemoryInfo** out,
           size_t count)
TENON_UNBUILT(SessionGetEpDeviceForInputs)
TENON_UNBUILT(CreateSyncStreamForEpDevice)
TENON_INERT(SyncStream_GetHandle)
TENON_INERT(ReleaseSyncStream)
TENON_CALL(CopyTensors, const OrtEnv* env, const OrtValue* const* sources,
           OrtValue* const* destinations, OrtSyncStream* stream, size_t count)
TENON_UNBUILT(Graph_GetModelMetadata)
TENON_UNBUILT(GetModelCompatibilityForEpDevices)
TENON_UNBUILT(CreateExternalInitializerInfo)

/* Version 24, from slot 390. */
TENON_PLAIN(bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo* info)
TENON_CALL(KernelInfo_GetConfigEntries, const OrtKernelInfo* info, OrtKeyValuePairs** out)
TENON_CALL(KernelInfo_GetOperatorDomain, const OrtKernelInfo* info, char* buffer, size_t* size)
TENON_CALL(KernelInfo_GetOperatorType, const OrtKernelInfo* info, char* buffer, size_t* size)
TENON_CALL(KernelInfo_GetOperatorSinceVersion, const OrtKernelInfo* info, int* out)
TENON_PLAIN(const OrtInteropApi*, GetInteropApi, void)
TENON_UNBUILT(SessionGetEpDeviceForOutputs)
TENON_UNBUILT(GetNumHardwareDevices)
TENON_UNBUILT(GetHardwareDevices)
TENON_UNBUILT(GetHardwareDeviceEpIncompatibilityDetails)
TENON_UNBUILT(DeviceEpIncompatibilityDetails_GetReasonsBitmask)
TENON_UNBUILT(DeviceEpIncompatibilityDetails_GetNotes)
TENON_UNBUILT(DeviceEpIncompatibilityDetails_GetErrorCode)
TENON_INERT(ReleaseDeviceEpIncompatibilityDetails)
TENON_UNBUILT(GetCompatibilityInfoFromModel)
TENON_UNBUILT(GetCompatibilityInfoFromModelBytes)
TENON_UNBUILT(CreateEnvWithOptions)
TENON_UNBUILT(Session_GetEpGraphAssignmentInfo)
TENON_UNBUILT(EpAssignedSubgraph_GetEpName)
TENON_UNBUILT(EpAssignedSubgraph_GetNodes)
TENON_UNBUILT(EpAssignedNode_GetName)
TENON_UNBUILT(EpAssignedNode_GetDomain)
TENON_UNBUILT(EpAssignedNode_GetOperatorType)
TENON_INERT(RunOptionsSetSyncStream)
TENON_CALL(GetTensorElementTypeAndShapeDataReference, const OrtValue* value,
           ONNXTensorElementDataType* type, const int64_t** dims, size_t* rank)

/* Version 25, from slot 415. */
TENON_UNBUILT(RunOptionsEnableProfiling)
TENON_UNBUILT(RunOptionsDisableProfiling)
TENON_CALL(KernelInfoGetAttributeArray_string, const OrtKernelInfo* info, const char* name,
           OrtAllocator* allocator, char*** out, size_t* count)
TENON_UNBUILT(SetPerSessionThreadPoolCallbacks)

/* Version 27, from slot 419. */
TENON_CALL(GetMemPatternEnabled, const OrtSessionOptions* options, int* out)
TENON_CALL(GetSessionExecutionMode, const OrtSessionOptions* options, ExecutionMode* out)
TENON_UNBUILT(SessionReleaseCapturedGraph)

/* Version 28, from slot 422. */
TENON_INERT(GetExperimentalFunction)
TENON_UNBUILT(KernelContext_GetSyncStream)

/* Version 29, from slot 424. */
TENON_UNBUILT(SessionOptionsSetWeightlessSourceModelBuffer)

#undef TENON_CALL
#undef TENON_PLAIN
#undef TENON_UNBUILT
#undef TENON_INERT
