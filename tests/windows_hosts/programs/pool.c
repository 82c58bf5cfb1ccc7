/* A library whose threads appear while the agent is installed, and stay, as those of Windows' own pool do. */
#include <windows.h>

static DWORD WINAPI idle(void *unused) { Sleep(INFINITE); }

static DWORD WINAPI grow(void *unused)
{
    for (int n = 0; n < 300; n++) {
        CloseHandle(CreateThread(0, 0, idle, 0, 0, 0));
        Sleep(100);
    }
    return 0;
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved)
{
    if (reason == DLL_PROCESS_ATTACH)
        CloseHandle(CreateThread(0, 0, grow, 0, 0, 0));
    return TRUE;
}

__declspec(dllexport) int answer(void) { return 42; }
