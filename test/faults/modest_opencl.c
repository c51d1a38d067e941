// Preloaded before the OpenCL loader, it makes the device one that does no more than OpenCL asks,
// in the ways that the environment names:
//
//   ROUGH_DIVISION       divides by multiplying with the reciprocal, and has a rough square root
//   KERNEL_GROUP_SIZE    the most work-items of any kernel, whatever the device's own limit
//   DRIVER_LOCAL_BYTES   the local memory that each kernel takes beyond its arrays
//   PARAMETER_BYTES      the room for a kernel's arguments
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* inLoader(const char* name) {
  return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

#define REAL(name) ((__typeof__(&(name)))inLoader(#name))

// 0 if it is not set.
static size_t setting(const char* name) {
  const char* text = getenv(name);
  return text == NULL ? 0 : strtoul(text, NULL, 10);
}

static int exceeds(size_t amount, const char* limit) {
  return setting(limit) != 0 && amount > setting(limit);
}

// Rewrites each division that ends a statement about floats. The caller frees the result.
static char* roughened(const char* source, size_t length) {
  char *result = NULL, *original = strndup(source, length), *rest = original;
  size_t size = 0;
  FILE* out = open_memstream(&result, &size);
  fputs("float roughSqrt(float x) { return sqrt(x) * (1 - 0x1p-23f); }\n", out);
  fputs("#undef sqrt\n#define sqrt roughSqrt\n", out);
  regex_t division;
  regcomp(&division, "^(.*float .*) / ([^ ;]+)(;.*)$", REG_EXTENDED);
  for (char* line = NULL; (line = strsep(&rest, "\n")) != NULL;) {
    regmatch_t parts[4];
    if (strstr(line, " / ") == NULL || regexec(&division, line, 4, parts, 0) != 0) {
      fprintf(out, "%s\n", line);
      continue;
    }
    fprintf(out, "%.*s * (1.0f / %.*s)%s\n", parts[1].rm_eo, line, parts[2].rm_eo - parts[2].rm_so,
            line + parts[2].rm_so, line + parts[3].rm_so);
  }
  regfree(&division);
  free(original);
  fclose(out);
  return result;
}

// NOLINTBEGIN
#pragma GCC visibility push(default)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* used) {
  const cl_int status = REAL(clGetDeviceInfo)(device, name, size, value, used);
  if (name == CL_DEVICE_SINGLE_FP_CONFIG && setting("ROUGH_DIVISION")) {
    *(cl_device_fp_config*)value &= ~CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  }
  if (name == CL_DEVICE_MAX_PARAMETER_SIZE && setting("PARAMETER_BYTES")) {
    *(size_t*)value = setting("PARAMETER_BYTES");
  }
  return status;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* sizes, cl_int* status) {
  if (!setting("ROUGH_DIVISION")) {
    return REAL(clCreateProgramWithSource)(context, count, texts, sizes, status);
  }
  char* text = roughened(texts[0], sizes[0]);
  cl_program program =
      REAL(clCreateProgramWithSource)(context, 1, (const char**)&text, NULL, status);
  free(text);
  return program;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t size, void* value,
                                size_t* used) {
  const cl_int status = REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, used);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && setting("KERNEL_GROUP_SIZE")) {
    *(size_t*)value = setting("KERNEL_GROUP_SIZE");
  }
  if (name == CL_KERNEL_LOCAL_MEM_SIZE) *(cl_ulong*)value += setting("DRIVER_LOCAL_BYTES");
  return status;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  static _Thread_local size_t total;
  total = index == 0 ? size : total + size;
  if (exceeds(total, "PARAMETER_BYTES")) return CL_OUT_OF_RESOURCES;
  return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* items, const size_t* group,
                              cl_uint waits, const cl_event* after, cl_event* event) {
  if (exceeds(*group, "KERNEL_GROUP_SIZE")) return CL_INVALID_WORK_GROUP_SIZE;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, items, group, waits, after,
                                      event);
}
#pragma GCC visibility pop
// NOLINTEND
