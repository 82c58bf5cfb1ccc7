/* What hazard.h needs, for MSVC's ABI without its headers or runtime. The program begins at `start`. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define IMPORT __declspec(dllimport)
IMPORT int printf(const char *format, ...);
IMPORT int fflush(void *stream);
IMPORT long atol(const char *text);
IMPORT __declspec(noreturn) void exit(int status);
IMPORT void *__stdcall VirtualAlloc(void *address, __SIZE_TYPE__ size, unsigned kind, unsigned protection);
IMPORT void __stdcall RaiseException(unsigned code, unsigned flags, unsigned count, const void *arguments);
#define stdout 0
#define fprintf(stream, ...) printf(__VA_ARGS__)

extern char __ImageBase;
/* The compiler refers to these, and expects the runtime to define them. */
int _fltused;
void *type_info_methods __asm__("??_7type_info@@6B@");

int main(void);
void start(void) { exit(main()); }

#ifdef __cplusplus
}
#endif
