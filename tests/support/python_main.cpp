// An interpreter that holds the sanitizer's runtime, which a sanitized extension needs.
#include <Python.h>

int main(int count, char** arguments) { return Py_BytesMain(count, arguments); }

// Python frees little at its exit. The C++ tests look for leaks.
extern "C" int __lsan_is_turned_off() { return 1; }  // NOLINT
