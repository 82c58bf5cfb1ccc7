#pragma once

#include <string>
#include <vector>

#include "MainFrm.h"

struct SortCommand {
    Algorithm algorithm;
    const char* name;
    const char* menuText;
};

constexpr int kDefaultItemCount = 4000;
constexpr SortCommand kSortCommands[] = {
    {Algorithm::Quick, "quick", "&Quick sort"},
    {Algorithm::Comb, "comb", "&Comb sort"},
    {Algorithm::Heap, "heap", "&Heap sort"},
    {Algorithm::Merge, "merge", "&Merge sort"},
    {Algorithm::Bubble, "bubble", "&Bubble sort"},
};

// Sorts the items, checks the result and describes it in one line. Throws if the result is wrong.
std::string RunCommand(CMainFrame& frame, const SortCommand& command, const std::vector<int>& items);
