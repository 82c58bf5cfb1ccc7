#include <stdio.h>
#include <windows.h>

void(WINAPI *volatile chosen)(DWORD) = Sleep;

int main(int count, char **words) {
    char text[64];
    snprintf(text, sizeof text, "%d", count);
    memcpy(HeapAlloc(GetProcessHeap(), 0, 64), text, count);
    chosen(0);
    Sleep(0);
    return BitBlt(0, 0, 0, 0, 0, 0, 0, 0, 0);
}
