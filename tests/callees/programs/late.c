/* For MSVC's ABI. The linker makes a thunk for what is not declared as imported. */
__declspec(dllimport) int __stdcall Decorated(int);
int Numbered(int), Nameless(int);

void *__stdcall __delayLoadHelper2(void *descriptor, void **slot) { return *slot; }

int start(void) { return Decorated(1) + Numbered(2) + Nameless(3); }
