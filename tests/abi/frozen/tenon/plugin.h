/* The C interface between Tenon's core (the host) and its plugins.
 *
 * A plugin is a shared object that exports GetExecutionProviderApi and nothing else. It may offer
 * an execution provider, operators, or both. It links nothing of Tenon's: all that it may call is
 * in the TenonHost table.
 *
 * Versions. Every struct but TenonString and TenonFault starts with its size, which its writer sets
 * to sizeof as compiled. Structs only grow at their end, and a zero in a new field means "as
 * before". So a reader asks TENON_HAS_FIELD before it reads a field that is newer than version 1,
 * and lists of structs are lists of pointers. Enumerations only gain members.
 *
 * Errors. A function that can fail returns NULL, or an error from host->make_error that its caller
 * then owns. No exception and no longjmp may cross this interface.
 *
 * Memory. Whoever allocates also frees. A pointer that is passed to a function is valid until that
 * function returns, unless its comment says more. Text is UTF-8. A plugin is never unloaded.
 */
#ifndef TENON_PLUGIN_H_
#define TENON_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever anything is added to this file after a release. */
#define TENON_ABI_VERSION 1

#define TENON_HAS_FIELD(type, pointer, field) ((pointer)->struct_size > offsetof(type, field))

/* Scratch memory and packed weights start at a multiple of this. Inputs and outputs usually do, but
 * a view or a caller's own buffer is aligned to its element only. */
#define TENON_ALIGNMENT 64

/* ---- Errors and logging ---------------------------------------------------------------------- */

typedef struct TenonError TenonError;

typedef int32_t TenonErrorCode;
enum {
  TENON_ERROR_FAILED = 1,
  TENON_ERROR_INVALID_ARGUMENT = 2, /* An input, a shape or an option is wrong. */
  TENON_ERROR_NO_SUCH_FILE = 3,
  TENON_ERROR_NOT_A_MODEL = 4,   /* The bytes are not ONNX. */
  TENON_ERROR_INVALID_MODEL = 5, /* The model breaks a rule of ONNX. */
  TENON_ERROR_NOT_IMPLEMENTED = 6,
  TENON_ERROR_OUT_OF_MEMORY = 7,
  TENON_ERROR_UNAVAILABLE = 8, /* A plugin, library, driver or device cannot be used here. */
  TENON_ERROR_CANCELLED = 9
};

typedef int32_t TenonSeverity;
enum { TENON_LOG_VERBOSE = 0, TENON_LOG_INFO = 1, TENON_LOG_WARNING = 2, TENON_LOG_ERROR = 3 };

/* ---- Values ---------------------------------------------------------------------------------- */

/* Bytes that need not end in a NUL and may hold one. The element of a string tensor. */
typedef struct TenonString {
  const char* data;
  size_t size;
} TenonString;

/* ONNX's numbering (TensorProto.DataType). Sub-byte elements are packed, low bits first. */
typedef int32_t TenonElementType;
enum {
  TENON_UNDEFINED = 0,
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_STRING = 8,
  TENON_BOOL = 9,
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_COMPLEX64 = 14,
  TENON_COMPLEX128 = 15,
  TENON_BFLOAT16 = 16,
  TENON_FLOAT8E4M3FN = 17,
  TENON_FLOAT8E4M3FNUZ = 18,
  TENON_FLOAT8E5M2 = 19,
  TENON_FLOAT8E5M2FNUZ = 20,
  TENON_UINT4 = 21,
  TENON_INT4 = 22,
  TENON_FLOAT4E2M1 = 23,
  TENON_FLOAT8E8M0 = 24,
  TENON_UINT2 = 25,
  TENON_INT2 = 26
};

typedef int32_t TenonValueKind;
enum {
  TENON_KIND_TENSOR = 0,
  TENON_KIND_SEQUENCE = 1,
  TENON_KIND_MAP = 2,
  /* As a type: an optional. As a value: an empty optional; a full one is just its content. */
  TENON_KIND_OPTIONAL = 3
};

/* A value at run time. Tensors are dense and row-major. */
typedef struct TenonValue {
  size_t struct_size;
  TenonValueKind kind;
  TenonElementType element_type;
  size_t rank;
  const int64_t* dims;
  void* data; /* May be NULL when the tensor is empty. Only a step's outputs may be written. */
  size_t item_count;
  /* A sequence's members; or a map's keys, then its values, as two tensors of rank 1. */
  const struct TenonValue* const* items;
} TenonValue;

/* ---- The graph, read-only. Valid until the select, compile or infer that got it returns. ------
 */

#define TENON_UNKNOWN (-1)

/* What is known of a value before any run. */
typedef struct TenonType {
  size_t struct_size;
  TenonValueKind kind;
  TenonElementType element_type; /* Of a tensor, or of a map's keys. */
  int64_t rank;                  /* Or TENON_UNKNOWN. */
  /* Each is a size, TENON_UNKNOWN, or a symbol (below -1). Within a graph, equal symbols have
   * equal sizes in every run; different symbols may have too. */
  const int64_t* dims;
  const struct TenonType* item; /* Of a sequence's members, a map's values or an optional. */
} TenonType;

/* Names a value within a graph. Each body of an If, Loop or Scan is a graph of its own. */
typedef uint32_t TenonValueId;
#define TENON_NO_VALUE UINT32_MAX

enum {
  TENON_VALUE_CONSTANT = 1, /* The same in every run: read_constant and pack accept it. */
  /* Integers that depend on shapes alone. The host works them out while it plans, so a step reads
   * them in prepare for free. No node that a provider sees produces them. */
  TENON_VALUE_FROM_SHAPES = 2
};

typedef struct TenonValueInfo {
  size_t struct_size;
  TenonValueId id;
  uint32_t flags;
  const char* name;
  const TenonType* type;
  const TenonValue* small_constant; /* Set for a constant of numbers that takes up to 1 KiB. */
} TenonValueInfo;

/* ONNX's numbering (AttributeProto.AttributeType). Other kinds appear with no content. */
typedef int32_t TenonAttributeKind;
enum {
  TENON_ATTRIBUTE_FLOAT = 1,
  TENON_ATTRIBUTE_INT = 2,
  TENON_ATTRIBUTE_STRING = 3,
  TENON_ATTRIBUTE_TENSOR = 4,
  TENON_ATTRIBUTE_FLOATS = 6,
  TENON_ATTRIBUTE_INTS = 7,
  TENON_ATTRIBUTE_STRINGS = 8
};

typedef struct TenonAttribute {
  size_t struct_size;
  const char* name;
  TenonAttributeKind kind;
  size_t count; /* Of the one array below that `kind` selects; 1 for a single value. */
  const float* floats;
  const int64_t* ints;
  const TenonString* strings;
  const TenonValue* const* tensors;
} TenonAttribute;

/* A node as the model wrote it. For ONNX's own operators the host has checked arity, element types
 * and the names and kinds of attributes against the schema. Defaults are not filled in. */
typedef struct TenonNode {
  size_t struct_size;
  const char* name;
  const char* domain; /* "" is ONNX's default domain. */
  const char* op_type;
  int32_t version; /* The opset in which this form of the operator appeared. */
  size_t input_count;
  const TenonValueInfo* const* inputs; /* NULL where an optional one is left out. */
  size_t output_count;
  const TenonValueInfo* const* outputs; /* Likewise. */
  size_t attribute_count;
  const TenonAttribute* const* attributes;
} TenonNode;

typedef struct TenonGraph {
  size_t struct_size;
  size_t node_count;
  const TenonNode* const* nodes; /* Each after the nodes that it depends on. */
  size_t input_count;
  const TenonValueInfo* const* inputs; /* What the nodes read from outside, constants aside. */
  size_t output_count;
  const TenonValueInfo* const* outputs; /* What is needed outside. The rest may be fused away. */
} TenonGraph;

enum {
  /* Copies every constant into the model, which must then stay below 2 GiB. */
  TENON_EXPORT_WEIGHTS_INSIDE = 1
};

/* Nodes as a model for a vendor's compiler. It and its weights last until release_onnx. */
typedef struct TenonOnnxModel {
  size_t struct_size;
  /* A serialised ModelProto, whose values have the names of the graph's. By default a large
   * constant is not copied into it. It is external data in the form that ONNX Runtime set for
   * memory: the location holds "_ORT_MEM_ADDR_", and the offset is an address on the host. */
  TenonString bytes;
} TenonOnnxModel;

/* ---- Steps ----------------------------------------------------------------------------------- */

typedef struct TenonThreadPool TenonThreadPool;

typedef struct TenonRunContext {
  size_t struct_size;
  size_t input_count;
  const TenonValue* const* inputs; /* NULL where the step named TENON_NO_VALUE. */
  size_t output_count;
  /* Likewise. With TENON_STEP_SHAPES_FROM_RUN, use allocate_output or set_output instead. */
  const TenonValue* const* outputs;
  void* scratch; /* The task's scratch_size bytes in the provider's memory, with any content. */
  TenonThreadPool* pool;
  void* stream; /* Where a provider with a device queues its work; otherwise NULL. */
  /* Starts as NULL and keeps what the step stores there. A frame serves one run at a time, so this
   * is the place for what cannot be shared between threads, such as a vendor's execution context.*/
  void** frame_state;
} TenonRunContext;

typedef int32_t TenonFaultKind;
enum {
  TENON_FAULT_OUT_OF_RANGE = 1, /* The step's input `input` holds `found`, outside [low, high]. */
  TENON_FAULT_DIVISION_BY_ZERO = 2
};

/* Bad input that only work on a device can see. It lies in the device's memory. Work that finds
 * some tries to swap `reporter` from 0 to its own number, atomically, and if it did, fills in the
 * rest. It then goes on with any harmless value. The run fails once the host has waited for the
 * stream. */
typedef struct TenonFault {
  uint32_t reporter;
  TenonFaultKind kind;
  int64_t input;
  int64_t found;
  int64_t low;
  int64_t high;
} TenonFault;

/* A step's work for one set of input shapes. Many threads may run one task at once. */
typedef struct TenonTask {
  size_t struct_size;
  void* state;
  /* Fills every output that is not a view. It may leave work queued on the stream, but none that
   * touches host memory. It may point the elements of a string output at any
   * text that outlives the call, or at allocate_temporary's: the host copies it afterwards. */
  TenonError* (*run)(void* state, const TenonRunContext* context);
  /* Optional, and not called for a NULL state. Called before the step's own release. */
  void (*release)(void* state);
  size_t scratch_size;
} TenonTask;

typedef struct TenonPrepareContext {
  size_t struct_size;
  size_t input_count;
  /* Types and shapes. `data` is set only for inputs marked TENON_INPUT_READ_IN_PREPARE, and of a
   * value that is no tensor only `kind` is. */
  const TenonValue* const* inputs;
  size_t output_count;
  size_t thread_count; /* Of the pool that the task will get. */
} TenonPrepareContext;

/* How an output may share memory with an input. */
typedef int32_t TenonPlacement;
enum {
  /* The output is the input's bytes from `offset` on. Always honoured. */
  TENON_PLACE_VIEW = 1,
  /* An offer: the task is still right if the output has the input's address. */
  TENON_PLACE_OVERWRITE = 2,
  /* An offer: the input's producer may write it straight into the output, at `offset`. The task
   * compares addresses to learn whether it still has to copy. */
  TENON_PLACE_INPUT_INSIDE = 3
};

enum {
  /* Prepare needs the content of this small tensor. Implies TENON_INPUT_ON_HOST. */
  TENON_INPUT_READ_IN_PREPARE = 1,
  TENON_INPUT_ON_HOST = 2 /* In host memory, even though the provider has a device. */
};

enum {
  /* The task makes the outputs itself. Required for outputs that are not tensors. */
  TENON_STEP_SHAPES_FROM_RUN = 1,
  TENON_STEP_OUTPUTS_ON_HOST = 2, /* In host memory, even though the provider has a device. */
  /* A task does nothing but queue work on the stream, and the same work whenever it gets the same
   * addresses. So the host may record that work, and replay it in place of the task. */
  TENON_STEP_RECORDABLE = 4
};

/* The unit of execution: one node, several fused nodes, or a whole partition. Its outputs are all
 * that it does: the host drops a step whose outputs nobody needs. */
typedef struct TenonStep {
  size_t struct_size;
  const char* name; /* What it computes, such as "Conv+Add+Relu". */
  uint32_t flags;
  size_t node_count;
  const TenonNode* const* nodes; /* The nodes that it stands for. Errors name the first. */
  size_t input_count;
  const TenonValueId* inputs;
  const uint32_t* input_flags; /* Optional. */
  size_t output_count;
  const TenonValueId* outputs;
  void* state; /* Not to be changed after add_step. */
  /* Checks the inputs, calls set_output_shape for each output, and set_task unless nothing is left
   * to do. The result must follow from `context` alone, because it is cached. It should be cheap,
   * since some models see new shapes in every run. Many threads may call it at once. */
  TenonError* (*prepare)(void* state, const TenonPrepareContext* context);
  void (*release)(void* state);                   /* Optional. Called before the provider's. */
  void (*release_frame_state)(void* frame_state); /* Optional. Called before `release`. */
} TenonStep;

/* Collects the steps of one partition. For the thread that was handed it, until compile returns. */
typedef struct TenonBuilder {
  size_t struct_size;
  TenonThreadPool* pool;
  /* False when the user turned optimisation off: emit the plainest steps, and fuse nothing. */
  int32_t optimize;
  /* True when the user wants the same bits from every run, even at a cost in speed. */
  int32_t deterministic;
} TenonBuilder;

/* A request for constants in a layout of the provider's own. */
typedef struct TenonPacking {
  size_t struct_size;
  size_t source_count;
  const TenonValueId* sources; /* Constants; TENON_NO_VALUE reaches `fill` as NULL. */
  /* With the sources, determines every byte of the result, which the host may therefore share and
   * cache. So the key names all that `fill` depends on, and the result holds no pointers. */
  const char* layout_key;
  size_t size;
  void* state;
  /* Writes all `size` bytes, in host memory. Called at most once, before pack returns. */
  TenonError* (*fill)(void* state, const TenonValue* const* sources, void* destination);
} TenonPacking;

/* ---- Providers ------------------------------------------------------------------------------- */

typedef int32_t TenonCopyDirection;
enum { TENON_COPY_TO_DEVICE = 1, TENON_COPY_TO_HOST = 2, TENON_COPY_ON_DEVICE = 3 };

/* Memory that the host cannot touch, and queues of work on it. Any thread may call. Providers that
 * give the same memory_name and index share values and streams, with no copy between them. */
typedef struct TenonDevice {
  size_t struct_size;
  const char* memory_name; /* Lower case, such as "cuda". Programs name it in a memory info. */
  int32_t index;
  void* state;
  /* Addresses must be multiples of TENON_ALIGNMENT, and allow byte offsets. */
  TenonError* (*allocate)(void* state, size_t size, void** address);
  void (*free)(void* state, void* address); /* Waits for queued work that uses the memory. */
  /* Work on one stream happens in order. */
  TenonError* (*create_stream)(void* state, void** stream);
  void (*release_stream)(void* state, void* stream);
  /* May finish late. Until it has waited, the host does not change a source in its own memory, or
   * touch a destination there. */
  TenonError* (*copy)(void* state, void* stream, TenonCopyDirection direction, void* destination,
                      const void* source, size_t size);
  /* Waits for all of the stream's work, even if some failed, and reports a failure once. */
  TenonError* (*synchronize)(void* state, void* stream);

  /* Optional, all four or none. They let the host wait for a copy and not for the work after it.
   * An event stands for what was queued on the stream when it was last recorded. */
  TenonError* (*create_event)(void* state, void** event);
  void (*release_event)(void* state, void* event);
  TenonError* (*record_event)(void* state, void* stream, void* event);
  TenonError* (*wait_for_event)(void* state, void* event); /* Blocks the calling thread. */

  /* Optional. Waits for all work on the device, also on streams that the program made itself. */
  TenonError* (*synchronize_all)(void* state);

  /* Optional, both or neither. The host calls them around each task that has a stream, on its
   * thread: the first makes this the thread's current device, and the second undoes that. */
  TenonError* (*enter)(void* state, void** previous);
  void (*leave)(void* state, void* previous);

  /* Optional, all four or none. begin_recording makes a stream that notes work instead of doing it.
   * end_recording, on the same thread, ends that stream even if it fails. The host then does
   * without a recording. One that is released may still be queued. */
  TenonError* (*begin_recording)(void* state, void** stream);
  TenonError* (*end_recording)(void* state, void* stream, void** recording);
  TenonError* (*replay)(void* state, void* stream, void* recording);
  void (*release_recording)(void* state, void* recording);
} TenonDevice;

typedef struct TenonSelection TenonSelection;

/* A provider as configured for one session. It stays valid until `release`. Calls to select and
 * compile do not overlap. */
typedef struct TenonProvider {
  size_t struct_size;
  void* state;
  const TenonDevice* device; /* NULL if its steps read and write host memory. */
  /* Calls take_node or refuse_node for each node of `graph`: those that are still on offer. */
  TenonError* (*select)(void* state, const TenonGraph* graph, TenonSelection* selection);
  /* Adds steps, each after those that it depends on, that fill the partition's outputs. */
  TenonError* (*compile)(void* state, const TenonGraph* partition, TenonBuilder* builder);
  void (*release)(void* state);
} TenonProvider;

typedef int32_t TenonOptionType;
enum { TENON_OPTION_TEXT = 0, TENON_OPTION_INT = 1, TENON_OPTION_BOOL = 2 };

/* The host reads "fallback", "exclude_ops" and "exclude_nodes" itself: no provider may have them.
 */
typedef struct TenonOption {
  size_t struct_size;
  const char* name;
  TenonOptionType type;
  const char* default_value;
  const char* help;
  const char* alias; /* Optional. Another name for it, such as ONNX Runtime's. */
} TenonOption;

enum {
  /* Its plain steps define the right answer, so the host may fold constants with it. */
  TENON_PROVIDER_REFERENCE = 1,
  /* It works out the values with TENON_VALUE_FROM_SHAPES itself, from nodes that export_onnx adds,
   * so a vendor's compiler sees how they follow from shapes. They do not split its partitions, and
   * are not among a graph's inputs: the tensors whose shapes they need are. */
  TENON_PROVIDER_COMPUTES_SHAPES = 2,
  /* Its runtime has threads or a driver, which a forked child lacks. In a child of a process that
   * has created this provider, the host fails instead of calling it, and releases nothing. */
  TENON_PROVIDER_LOST_IN_FORK = 4
};

/* An operator that a provider's select may take. For people to read: select has the last word. */
typedef struct TenonOperatorSupport {
  size_t struct_size;
  const char* domain;
  const char* op_type;
  int32_t since_version; /* Of the oldest form that it takes. */
  /* Bit n is set if the first input may hold element type n, where the operator allows that. */
  uint64_t element_types;
} TenonOperatorSupport;

typedef int32_t TenonDeviceKind;
enum { TENON_DEVICE_CPU = 0, TENON_DEVICE_GPU = 1, TENON_DEVICE_NPU = 2 };

/* Hardware that a provider can use. */
typedef struct TenonDeviceInfo {
  size_t struct_size;
  const char* description;
  TenonDeviceKind kind;
  uint32_t vendor; /* Its PCI number, or 0. */
  /* Optional, both or neither: the provider's option that chooses it, and the value to give. */
  const char* option_name;
  const char* option_value;
  /* Optional. As in the TenonDevice of a provider that uses it. */
  const char* memory_name;
  int32_t memory_index;
} TenonDeviceInfo;

/* Describes a provider and makes instances of it. Any thread may call. */
typedef struct TenonProviderFactory {
  size_t struct_size;
  uint32_t flags;
  size_t option_count;
  const TenonOption* const* options;
  void* state;
  /* Reports each usable device to `add`, or fails with the reason why the provider cannot run. */
  TenonError* (*list_devices)(void* state, void (*add)(void* list, const TenonDeviceInfo* device),
                              void* list);
  /* `values` has one entry for each option, checked against its type. A bool is "0" or "1". */
  TenonError* (*create)(void* state, const char* const* values, const TenonProvider** provider);
  /* Optional. Reports each operator to `add`. */
  TenonError* (*list_operators)(void* state,
                                void (*add)(void* list, const TenonOperatorSupport* support),
                                void* list);
  /* Optional, both or neither. The calling thread's current device in the vendor's runtime. */
  TenonError* (*get_current_device)(void* state, int32_t* index);
  TenonError* (*set_current_device)(void* state, int32_t index);
} TenonProviderFactory;

/* ---- Operators that ONNX does not define ----------------------------------------------------- */

typedef struct TenonInference TenonInference;

typedef struct TenonKernel {
  size_t struct_size;
  const char* provider; /* Its steps get the memory and stream of the provider of this name. */
  void* state;
  TenonError* (*compile)(void* state, const TenonNode* node, TenonBuilder* builder);
} TenonKernel;

/* Any thread may call. A provider lists, with no kernels, the operators that its select takes. A
 * plugin may define one version several times: a node gets the first whose infer accepts it. */
typedef struct TenonOperator {
  size_t struct_size;
  const char* domain;
  const char* op_type;
  int32_t since_version; /* A node gets the newest definition that its model's opset allows. */
  void* state;
  /* Checks the node's inputs and attributes, and calls set_output_type for each output. */
  TenonError* (*infer)(void* state, const TenonNode* node, TenonInference* inference);
  size_t kernel_count;
  const TenonKernel* const* kernels;
} TenonOperator;

/* ---- The two tables -------------------------------------------------------------------------- */

/* Valid for the life of the process. Functions that return nothing do not fail where they are
 * called: a misuse is reported once the plugin's function returns. */
typedef struct TenonHost {
  size_t struct_size;

  /* From any thread, at any time. make_error copies the message and never returns NULL. */
  TenonError* (*make_error)(TenonErrorCode code, const char* message);
  TenonErrorCode (*error_code)(const TenonError* error);
  const char* (*error_message)(const TenonError* error);
  void (*release_error)(TenonError* error);
  void (*log)(TenonSeverity severity, const char* source, const char* message);

  size_t (*thread_count)(const TenonThreadPool* pool);
  /* Calls `body` once for each index below `count`, and waits. Calls with one `worker`, which is
   * below thread_count, do not overlap. Each worker starts on its own contiguous share. May nest.
   * It skips indices, and fails, once a call has failed or the caller has terminated the run. */
  TenonError* (*parallel_for)(TenonThreadPool* pool, size_t count,
                              TenonError* (*body)(void* state, size_t index, size_t worker),
                              void* state);

  /* During select. */
  void (*take_node)(TenonSelection* selection, size_t node_index);
  void (*refuse_node)(TenonSelection* selection, size_t node_index, const char* reason);

  /* During infer. Dimensions may be sizes, TENON_UNKNOWN, or symbols copied from the inputs. */
  void (*set_output_type)(TenonInference* inference, size_t output, const TenonType* type);

  /* During select or compile, for the graph that it got. The model has the nodes at `node_indices`,
   * or with NULL all of them, and then the graph's inputs and outputs in their order. Fails for a
   * node that the model's opset cannot express, whatever others go with it: refuse such a node. */
  TenonError* (*export_onnx)(const TenonGraph* graph, const size_t* node_indices, size_t node_count,
                             uint32_t flags, const TenonOnnxModel** model);
  void (*release_onnx)(const TenonOnnxModel* model); /* From any thread, at any time. */

  /* During compile. */
  /* The tensor is valid until compile returns, and held in memory as long: prefer pack for a
   * weight. A step that names a constant as its input gets it in every run. */
  TenonError* (*read_constant)(TenonBuilder* builder, TenonValueId id, const TenonValue** tensor);
  TenonError* (*add_constant)(TenonBuilder* builder, const TenonValue* tensor, TenonValueId* id);
  /* A tensor that passes between the partition's own steps, in whatever layout they agree on. */
  TenonError* (*add_value)(TenonBuilder* builder, TenonElementType element_type, TenonValueId* id);
  /* The result is read-only, lies in the provider's memory and outlives the steps. */
  TenonError* (*pack)(TenonBuilder* builder, const TenonPacking* packing, const void** packed);
  /* Copies `step`, and owns its state from here on, even when it fails. */
  TenonError* (*add_step)(TenonBuilder* builder, const TenonStep* step);

  /* During prepare. Calls about an output that is TENON_NO_VALUE are ignored. */
  /* Gives 0 if no tensor can have that shape, or it exceeds the session's memory limit. Prepare has
   * then failed, whatever it returns, and should compute nothing more from those sizes. */
  int32_t (*set_output_shape)(const TenonPrepareContext* context, size_t output,
                              const int64_t* dims, size_t rank);
  /* `offset` counts bytes. */
  void (*place_output)(const TenonPrepareContext* context, size_t output, TenonPlacement placement,
                       size_t input, size_t offset);
  /* Copies `task`, and owns its state from here on. */
  void (*set_task)(const TenonPrepareContext* context, const TenonTask* task);

  /* During run, on the thread that called it. The first two need TENON_STEP_SHAPES_FROM_RUN. */
  TenonError* (*allocate_output)(const TenonRunContext* context, size_t output, const int64_t* dims,
                                 size_t rank, const TenonValue** tensor);
  /* Copies a value of any kind from host memory. The step's inputs and their items, named by the
   * pointers in `context`, are shared instead. */
  TenonError* (*set_output)(const TenonRunContext* context, size_t output, const TenonValue* value);
  /* Host memory for a need that prepare could not foresee. The host frees it after the task. */
  TenonError* (*allocate_temporary)(const TenonRunContext* context, size_t size, void** address);
  /* For a task that has a stream: where its work reports bad input, and under which number. */
  TenonError* (*fault_record)(const TenonRunContext* context, TenonFault** record,
                              uint32_t* reporter);
} TenonHost;

/* It and all that it points to must be valid for the life of the process. */
typedef struct TenonPlugin {
  size_t struct_size;
  /* The oldest host that it can work with. A plugin that guards its use of newer fields with
   * TENON_HAS_FIELD may give less than the TENON_ABI_VERSION that it was built with. */
  uint32_t required_abi_version;
  const char* name;                     /* Lower case, as in its file's name. */
  const char* version;                  /* The plugin's own, for people to read. */
  const TenonProviderFactory* provider; /* Optional. */
  size_t operator_count;
  const TenonOperator* const* operators;
} TenonPlugin;

/* The entry point. `abi_version` is the host's. It should only hand over the table: a missing
 * driver or device is for list_devices and create to report. */
typedef TenonError* TenonEntryPoint(uint32_t abi_version, const TenonHost* host,
                                    const TenonPlugin** plugin);
__attribute__((visibility("default"))) TenonEntryPoint GetExecutionProviderApi;

#ifdef __cplusplus
}
#endif

#endif /* TENON_PLUGIN_H_ */
