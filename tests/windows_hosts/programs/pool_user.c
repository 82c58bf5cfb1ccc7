/* It has no C runtime, and so no TLS callback: Frida enters the program itself. */
__declspec(dllimport) int answer(void);
__declspec(dllimport) void __stdcall ExitProcess(unsigned);

__attribute__((noinline)) int ask(void) { return answer() - 42; }

void start(void) { ExitProcess(ask()); }
