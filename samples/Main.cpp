// Runs every sort on the same items: `sorts [COUNT]`. Built with SORTS_WINDOW, Window.cpp takes its place.
#ifndef SORTS_WINDOW

#include <cstdio>
#include <cstdlib>

#include "Commands.h"
#include "Dataset.h"

int main(int argc, char** argv)
{
    const int count = argc > 1 ? std::atoi(argv[1]) : kDefaultItemCount;
    if (count < 1 || count > 90000) {
        std::fputs("usage: sorts [COUNT], with COUNT from 1 to 90000\n", stderr);
        return 2;
    }
    const std::vector<int> items = LoadDataset(count);
    CMainFrame frame;
    for (const SortCommand& command : kSortCommands)
        std::puts(RunCommand(frame, command, items).c_str());
    return 0;
}

#endif
