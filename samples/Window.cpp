// The Win32 face of the sample. The menu is made in code, so the build needs no resource compiler.
#ifdef SORTS_WINDOW

#include <cstdio>
#include <iterator>

#include "Commands.h"
#include "Dataset.h"

#include <windows.h>

namespace {

enum : UINT { ID_EXIT = 100, ID_ABOUT, ID_FIRST_SORT };

CMainFrame g_frame;
std::vector<int> g_unsorted;
std::string g_status = "Choose a sort from the Sort menu.";

HMENU CreateMainMenu()
{
    HMENU file = CreatePopupMenu();
    AppendMenuA(file, MF_STRING, ID_EXIT, "E&xit");
    HMENU sort = CreatePopupMenu();
    UINT id = ID_FIRST_SORT;
    for (const SortCommand& command : kSortCommands)
        AppendMenuA(sort, MF_STRING, id++, command.menuText);
    HMENU help = CreatePopupMenu();
    AppendMenuA(help, MF_STRING, ID_ABOUT, "&About Sorts...");

    HMENU bar = CreateMenu();
    AppendMenuA(bar, MF_POPUP, reinterpret_cast<UINT_PTR>(file), "&File");
    AppendMenuA(bar, MF_POPUP, reinterpret_cast<UINT_PTR>(sort), "&Sort");
    AppendMenuA(bar, MF_POPUP, reinterpret_cast<UINT_PTR>(help), "&Help");
    return bar;
}

void OnAbout(HWND window)
{
    MessageBoxA(window, "Five ways to sort, one of them slow.", "About Sorts", MB_OK | MB_ICONINFORMATION);
    SetFocus(window);
}

void OnCommand(HWND window, UINT id)
{
    if (id == ID_EXIT) {
        DestroyWindow(window);
    } else if (id == ID_ABOUT) {
        OnAbout(window);
    } else if (id - ID_FIRST_SORT < std::size(kSortCommands)) {
        g_status = RunCommand(g_frame, kSortCommands[id - ID_FIRST_SORT], g_unsorted);
        // Seen only when the output is redirected, as it is by a script that drives the window.
        std::puts(g_status.c_str());
        std::fflush(stdout);
        InvalidateRect(window, nullptr, TRUE);
    }
}

void OnPaint(HWND window)
{
    PAINTSTRUCT paint;
    HDC canvas = BeginPaint(window, &paint);
    RECT area;
    GetClientRect(window, &area);
    const std::vector<int>& items = g_frame.Items().empty() ? g_unsorted : g_frame.Items();
    for (int x = 0; x < area.right; ++x) {
        const int item = items[x * items.size() / area.right];
        MoveToEx(canvas, x, area.bottom, nullptr);
        LineTo(canvas, x, area.bottom - MulDiv(item, area.bottom, 65536));
    }
    TextOutA(canvas, 8, 8, g_status.c_str(), static_cast<int>(g_status.size()));
    EndPaint(window, &paint);
}

LRESULT CALLBACK WindowProc(HWND window, UINT message, WPARAM wParam, LPARAM lParam)
{
    switch (message) {
    case WM_COMMAND:
        OnCommand(window, LOWORD(wParam));
        return 0;
    case WM_PAINT:
        OnPaint(window);
        return 0;
    case WM_DESTROY:
        PostQuitMessage(0);
        return 0;
    default:
        return DefWindowProcA(window, message, wParam, lParam);
    }
}

} // namespace

int WINAPI WinMain(HINSTANCE instance, HINSTANCE, LPSTR, int show)
{
    g_unsorted = LoadDataset(kDefaultItemCount);

    WNDCLASSA frameClass = {};
    frameClass.style = CS_HREDRAW | CS_VREDRAW;
    frameClass.lpfnWndProc = WindowProc;
    frameClass.hInstance = instance;
    frameClass.hCursor = LoadCursor(nullptr, IDC_ARROW);
    frameClass.hbrBackground = GetSysColorBrush(COLOR_WINDOW);
    frameClass.lpszClassName = "SortsFrame";
    RegisterClassA(&frameClass);
    HWND window = CreateWindowA("SortsFrame", "Sorts", WS_OVERLAPPEDWINDOW, CW_USEDEFAULT, CW_USEDEFAULT, 640,
                                400, nullptr, CreateMainMenu(), instance, nullptr);
    if (!window)
        return 1;
    ShowWindow(window, show);

    MSG message;
    while (GetMessageA(&message, nullptr, 0, 0) > 0) {
        TranslateMessage(&message);
        DispatchMessageA(&message);
    }
    return static_cast<int>(message.wParam);
}

#endif
