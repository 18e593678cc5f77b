#include "versions.h"

#include "files.h"
#include "runtime/probe.h"
#include "util/patterns.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUE = 64,
    /* The program's own folder is on the path, and may hold a data set. */
    MAX_FOLDER_ENTRIES = 20000
};

/* Patterns for names in lower case, with "-" for "_". */
static const char *const numeric_packages[] = {
    "accelerate",
    "apex",
    "bitsandbytes",
    "cupy*",
    "datasets",
    "deepspeed",
    "diffusers",
    "flash-attn",
    "flax",
    "intel-openmp",
    "jax",
    "jax-cuda*",
    "jaxlib",
    "keras",
    "lightning",
    "mkl",
    "ml-dtypes",
    "numba",
    "numpy",
    "nvidia-*",
    "opencv-*",
    "optax",
    "pandas",
    "peft",
    "pillow",
    "pytorch-lightning",
    "pytorch-triton*",
    "scikit-learn",
    "scipy",
    "tensorflow*",
    "tf-keras",
    "tf-nightly*",
    "timm",
    "tokenizers",
    "torch",
    "torchaudio",
    "torchvision",
    "transformer-engine*",
    "transformers",
    "triton",
    "xformers",
};

static char hash_seed[MAX_VALUE];

void versions_remember_hash_seed(void)
{
    const char *seed = getenv("PYTHONHASHSEED");
    snprintf(hash_seed, sizeof hash_seed, "%s", seed ? seed : "");
}

static void note_hash_seed(void)
{
    PyObject *flags = py.PySys_GetObject("flags");
    PyObject *ignored = flags ? py.PyObject_GetAttrString(flags, "ignore_environment") : NULL;
    bool fixed = hash_seed[0] && ignored && !py.PyObject_IsTrue(ignored);
    py.Py_DecRef(ignored);
    py.PyErr_Clear();
    probe_note("python.hash_seed", fixed ? hash_seed : "random");
}

/* `entry` may be like "scikit_learn-1.5.0.dist-info" or "numpy-1.26.4-py3.11.egg-info". It is overwritten. */
static bool note_package(char *entry)
{
    char *ending = strrchr(entry, '.');
    if (!ending || (strcmp(ending, ".dist-info") != 0 && strcmp(ending, ".egg-info") != 0))
        return false;
    *ending = '\0';
    char *version = strchr(entry, '-');
    if (!version)
        return false;
    *version++ = '\0';
    version[strcspn(version, "-")] = '\0';
    for (char *letter = entry; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower((unsigned char)*letter));

    if (!MATCHES_ANY(numeric_packages, entry))
        return false;
    char key[sizeof "package." + NAME_MAX];
    snprintf(key, sizeof key, "package.%s", entry);
    probe_note(key, version);
    return true;
}

/* Returns whether a numeric package is installed there. A source tree has only an egg-info. */
static bool note_packages_in(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool installed = false;
    const struct dirent *entry;
    for (int i = 0; i < MAX_FOLDER_ENTRIES && (entry = readdir(folder)); i++) {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%s", entry->d_name);
        installed |= note_package(name) && strstr(entry->d_name, ".dist-info");
    }
    closedir(folder);
    return installed;
}

void versions_note(void)
{
    char text[PATH_MAX];
    const char *version = py.Py_GetVersion();
    snprintf(text, sizeof text, "%.*s", (int)strcspn(version, " "), version);
    probe_note("python.version", text);
    note_hash_seed();

    /* Backwards, because the first on the path is the one imported, and the last note stands. */
    PyObject *path = py.PySys_GetObject("path");
    for (ssize_t i = python_is(path, py.PyList_Type) ? py.PyList_Size(path) - 1 : -1; i >= 0; i--) {
        bool installed = note_packages_in(python_text(py.PyList_GetItem(path, i), text, sizeof text));
        if (installed && i > 0) /* the first is the program's own */
            files_add_package_folder(text);
    }
}
