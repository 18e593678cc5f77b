/* The probes in libndbisect.so. */
#include "runtime/probe.h"

extern const struct probe python_probe;
extern const struct probe native_probe;
extern const struct probe system_probe;
extern const struct probe pins_probe;
extern const struct probe api_probe;
extern const struct probe pytorch_probe;
extern const struct probe tensorflow_probe;
extern const struct probe ggml_probe;
extern const struct probe mpi_probe;
extern const struct probe cuda_probe;
extern const struct probe cudnn_probe;
extern const struct probe cupti_probe;

const struct probe *const probes[] = {
    &python_probe,     &native_probe, &system_probe, &pins_probe, &api_probe, &pytorch_probe,
    &tensorflow_probe, &mpi_probe,    &cuda_probe,
#ifdef HAVE_CUDNN
    &cudnn_probe,
#endif
#ifdef HAVE_CUPTI
    &cupti_probe,
#endif
    &ggml_probe,       NULL,
};
