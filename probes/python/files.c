#include "files.h"

#include "intern.h"
#include "runtime/probe.h"
#include "util/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    MAX_SOURCE_BYTES = 8 << 20,
    MAX_PACKAGE_FOLDERS = 8,
    READ_BYTES = 4096,
    INDUCTOR_KEY_LENGTH = 52
};

static char start_directory[PATH_MAX];
static char standard_library[PATH_MAX];
static const char *package_folders[MAX_PACKAGE_FOLDERS];
static int package_folder_count;
static const PyObject
    *command_globals; /* those of a program given by -c, whose file is "<string>" as for exec() */

static void cut_last_part(char *path)
{
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

/* Without ".", ".." or doubled slashes. Links are left as the user wrote them. */
static void make_absolute(const char *path, char absolute[PATH_MAX])
{
    snprintf(absolute, PATH_MAX, "%s",
             path[0] == '/' || !strcmp(start_directory, "/") ? "" : start_directory);
    while (*path) {
        size_t length = strcspn(path, "/");
        size_t used = strlen(absolute);
        if (length == 2 && starts_with(path, ".."))
            cut_last_part(absolute);
        else if (length > 1 || (length == 1 && path[0] != '.'))
            snprintf(absolute + used, PATH_MAX - used, "/%.*s", (int)length, path);
        path += length + (path[length] == '/');
    }
}

void files_remember_directory(void)
{
    if (!getcwd(start_directory, sizeof start_directory))
        start_directory[0] = '\0';
}

void files_prepare(void)
{
    char text[PATH_MAX];
    /* The one package that is always imported from a file. */
    if (*python_text(python_global("encodings", "__file__"), text, sizeof text)) {
        make_absolute(text, standard_library);
        cut_last_part(standard_library);
        cut_last_part(standard_library);
    }
    PyObject *arguments = py.PySys_GetObject("argv");
    if (python_is(arguments, py.PyList_Type) && py.PyList_Size(arguments) > 0 &&
        strcmp(python_text(py.PyList_GetItem(arguments, 0), text, sizeof text), "-c") == 0)
        command_globals = python_attributes(py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "__main__"));
}

void files_add_package_folder(const char *path)
{
    char absolute[PATH_MAX];
    make_absolute(path, absolute);
    const char *folder = strcmp(absolute, start_directory) != 0 ? intern_text(absolute) : NULL;
    if (folder && package_folder_count < MAX_PACKAGE_FOLDERS)
        package_folders[package_folder_count++] = folder;
}

static const char *within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return length && starts_with(path, directory) && path[length] == '/' ? path + length + 1 : NULL;
}

static const char *library_name(const char *path)
{
    static const char *const folders[] = {"/site-packages/", "/dist-packages/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        const char *folder = strstr(path, folders[i]);
        if (folder)
            return folder + strlen(folders[i]);
    }
    /* A copy of this product's module, beside the program. */
    const char *own = strstr(path, "/ndbisect/__init__.py");
    own = own ? own : strstr(path, "/ndbisect/_cells.py");
    if (own)
        return own + 1;
    for (int i = 0; i < package_folder_count; i++)
        if (within(path, package_folders[i]))
            return within(path, package_folders[i]);
    return within(path, standard_library);
}

static const char *generated_name(const char *path)
{
    const char *base = basename(path);
    if (starts_with(base, "__autograph_generated_file"))
        return "<autograph>";
    /* Inductor's cache can be anywhere, but its files are named by a key in base 32. */
    size_t key_length = strspn(base, "abcdefghijklmnopqrstuvwxyz234567");
    if (strstr(path, "/torchinductor_") || (base[0] == 'c' && key_length == INDUCTOR_KEY_LENGTH))
        return INDUCTOR_FILE;
    return NULL;
}

static void note_checksum(const char *name, const char *path)
{
    char key[PATH_MAX];
    bool fresh;
    snprintf(key, sizeof key, "source.%s", name);
    intern_bytes(key, strlen(key), &fresh);

    /* Opening a pipe, as in `python <(...)`, could take input from the program. */
    struct stat status;
    if (!fresh || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > MAX_SOURCE_BYTES)
        return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    unsigned char bytes[READ_BYTES];
    unsigned long checksum = 0;
    ssize_t count;
    while ((count = read(file, bytes, sizeof bytes)) > 0)
        checksum = crc32(checksum, bytes, (unsigned)count);
    close(file);

    char value[sizeof "ffffffff"];
    snprintf(value, sizeof value, "%08lx", checksum);
    if (count == 0)
        probe_note(key, value);
}

/* For a name such as "<eval_with_key>.12". Numbers in one are counters or addresses, and are dropped. */
static struct source_file identify_fileless(char *name, const PyObject *globals)
{
    bool user = starts_with(name, "<stdin") || starts_with(name, "<python-input") ||
                starts_with(name, "<ipython-input") || starts_with(name, "<console>") ||
                starts_with(name, "<timed ") || (starts_with(name, "<string>") && globals == command_globals);
    size_t length = strcspn(name, ">0123456789");
    if (name[length]) {
        length -= strchr("-_ ", name[length - 1]) != NULL;
        memcpy(name + length, ">", sizeof ">");
    }
    return (struct source_file){intern_text(name), user};
}

struct source_file files_identify(PyObject *file, const PyObject *globals)
{
    char given[PATH_MAX], path[PATH_MAX];
    python_text_unlocked(file, given, sizeof given);
    if (given[0] == '<')
        return identify_fileless(given, globals);
    /* The interpreter's own frame beneath a constructor, since 3.13. */
    if (!given[0] || strcmp(given, "__init__") == 0)
        return (struct source_file){intern_text("<shim>"), false};

    make_absolute(given, path);
    const char *name = library_name(path);
    if (name || (name = generated_name(path)))
        return (struct source_file){intern_text(name), false};

    /* Jupyter's folder is named by its pid, and a cell by its text. */
    const char *kernel = strstr(path, "/ipykernel_");
    if (kernel && strspn(kernel + strlen("/ipykernel_"), "0123456789") > 0) {
        snprintf(given, sizeof given, "<cell %.*s>", (int)strcspn(basename(path), "."), basename(path));
        return (struct source_file){intern_text(given), true};
    }

    name = within(path, start_directory);
    name = name ? name : path;
    note_checksum(name, path);
    return (struct source_file){intern_text(name), true};
}

bool files_run_own(const char *source, PyObject *globals)
{
    if (py.PyDict_SetItemString(globals, "__builtins__", py.PyEval_GetBuiltins()) != 0)
        return false;
    PyObject *code = py.Py_CompileString(source, OWN_PYTHON_FILE, PY_FILE_INPUT);
    PyObject *result = code ? py.PyEval_EvalCode(code, globals, globals) : NULL;
    py.Py_DecRef(code);
    py.Py_DecRef(result);
    return result != NULL;
}

bool files_add_user_frames(struct call_site *site, PyObject *frames)
{
    for (ssize_t i = 0; i < py.PyList_Size(frames) && site->frame_count < CALL_SITE_MAX_FRAMES; i++) {
        PyObject *path;
        const char *function;
        int line;
        if (!py.PyArg_ParseTuple(py.PyList_GetItem(frames, i), "Usi", &path, &function, &line))
            return false;
        struct source_file file = files_identify(path, py._Py_NoneStruct);
        if (file.user && file.name && (function = intern_text(function)))
            site_add_frame(site, file.name, function, line, true);
    }
    return true;
}
