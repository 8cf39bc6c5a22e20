/* A part of <tenon/ort_api.h>: the options that programs give to providers.
 *
 * These structs do not state their size, and ONNX Runtime's releases have grown them. A field that
 * is marked "unread" either changes nothing in Tenon, or does not lie there in every release. */

typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtCANNProviderOptions OrtCANNProviderOptions;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtDnnlProviderOptions OrtDnnlProviderOptions;
typedef struct OrtMIGraphXProviderOptions OrtMIGraphXProviderOptions;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;

typedef struct OrtCUDAProviderOptions {
  int device_id;
  OrtCudnnConvAlgoSearch cudnn_conv_algo_search; /* Unread. */
  size_t gpu_mem_limit;                          /* 0 is no limit. */
  int arena_extend_strategy;                     /* Unread. */
  int do_copy_in_default_stream;                 /* Unread. */
  int has_user_compute_stream;
  void* user_compute_stream;
  OrtArenaCfg* default_memory_arena_cfg; /* Its max_mem replaces gpu_mem_limit. */
  int tunable_op_enable;                 /* Unread, as are the rest. */
  int tunable_op_tuning_enable;
  int tunable_op_max_tuning_duration_ms;
} OrtCUDAProviderOptions;

typedef struct OrtROCMProviderOptions {
  int device_id;
  int miopen_conv_exhaustive_search; /* Unread. */
  size_t gpu_mem_limit;              /* 0 is no limit. */
  int arena_extend_strategy;         /* Unread. */
  int do_copy_in_default_stream;     /* Unread. */
  int has_user_compute_stream;
  void* user_compute_stream;
  OrtArenaCfg* default_memory_arena_cfg; /* Its max_mem replaces gpu_mem_limit. */
  /* Older releases have tunable_op_enable here. Mistaking one for the other changes no result. */
  int enable_hip_graph;
  int tunable_op_enable; /* Unread, as are the rest. */
  int tunable_op_tuning_enable;
  int tunable_op_max_tuning_duration_ms;
} OrtROCMProviderOptions;

typedef struct OrtTensorRTProviderOptions {
  int device_id;
  int has_user_compute_stream;
  void* user_compute_stream;
  int trt_max_partition_iterations; /* Unread. */
  int trt_min_subgraph_size;        /* Unread. */
  size_t trt_max_workspace_size;
  int trt_fp16_enable;
  int trt_int8_enable;
  const char* trt_int8_calibration_table_name; /* Unread. */
  int trt_int8_use_native_calibration_table;   /* Unread. */
  int trt_dla_enable;
  int trt_dla_core; /* Unread. */
  int trt_dump_subgraphs;
  int trt_engine_cache_enable;
  const char* trt_engine_cache_path;
  int trt_engine_decryption_enable;
  const char* trt_engine_decryption_lib_path; /* Unread. */
  int trt_force_sequential_engine_build;      /* Unread. */
} OrtTensorRTProviderOptions;

typedef struct OrtOpenVINOProviderOptions {
  const char* device_type;               /* It may end in a precision, as CPU_FP32 does. */
  unsigned char enable_npu_fast_compile; /* Unread. */
  const char* device_id;                 /* Such as GPU.1. It replaces the type's device. */
  size_t num_of_threads;
  const char* cache_dir;
  void* context;
  unsigned char enable_opencl_throttling;
  unsigned char enable_dynamic_shapes; /* Unread: shapes may always change. */
} OrtOpenVINOProviderOptions;
