/* The plain functions OrtSessionOptionsAppendExecutionProvider_<Name>(options, argument), each of
 * which puts that provider next in the list. Whoever includes this file defines
 * TENON_APPEND(Name, type of the argument), and the file undefines it. */
/* clang-format off */

/* use_arena, which changes nothing: Tenon always plans memory. */
TENON_APPEND(CPU, int)
TENON_APPEND(Dnnl, int)
/* The device's index. */
TENON_APPEND(CUDA, int)
TENON_APPEND(DML, int)
TENON_APPEND(MIGraphX, int)
TENON_APPEND(ROCM, int)
TENON_APPEND(Tensorrt, int)
/* As OrtOpenVINOProviderOptions::device_type. */
TENON_APPEND(OpenVINO, const char*)
/* Unless 0, the plugin gets it as the option "flags". */
TENON_APPEND(CoreML, uint32_t)
TENON_APPEND(Nnapi, uint32_t)

#undef TENON_APPEND
