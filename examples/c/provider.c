/* Runs an ONNX file of one float32 input under ONNX Runtime, with specconv's provider. It prints
 * the first result for an input of ones, and what the provider took. */
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static void add_specconv(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  const OrtEpDevice* const* devices;
  size_t count;
  check(ort->RegisterExecutionProviderLibrary(env, "specconv", library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "SpecconvExecutionProvider") != 0) continue;
    const char *keys[] = {"precision"}, *values[] = {"float32"};
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys, values,
                                                        1));
  }
}

/* A free batch is 1, and any other free size 64. */
static OrtValue* ones_for(const OrtSession* session, OrtAllocator* allocator) {
  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* layout;
  int64_t shape[8];
  size_t rank, count = 1;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &layout));
  check(ort->GetDimensionsCount(layout, &rank));
  if (rank > 8) check(ort->CreateStatus(ORT_FAIL, "the input has over 8 axes"));
  check(ort->GetDimensions(layout, shape, rank));
  ort->ReleaseTypeInfo(type);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : 64;
    count *= (size_t)shape[axis];
  }
  OrtValue* ones;
  float* data;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                    &ones));
  check(ort->GetTensorMutableData(ones, (void**)&data));
  for (size_t i = 0; i < count; ++i) data[i] = 1;
  return ones;
}

int main(int argc, char** argv) {
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (argc != 3) check(ort->CreateStatus(ORT_FAIL, "usage: provider LIBRARY FILE"));
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->CreateSessionOptions(&options));
  add_specconv(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  OrtAllocator* allocator;
  char *input_name, *output_name;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  OrtValue *input = ones_for(session, allocator), *output = NULL;
  float* results;
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));
  check(ort->GetTensorMutableData(output, (void**)&results));
  printf("%.6f\n", results[0]);

  const char* (*report)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "specconv_provider_report");
  fputs(report(), stdout);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  allocator->Free(allocator, output_name);
  allocator->Free(allocator, input_name);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
