#include "Commands.h"

#include <algorithm>
#include <map>
#include <stdexcept>

namespace {

std::map<int, int> Tally(const std::vector<int>& items)
{
    std::map<int, int> tally;
    for (int item : items)
        ++tally[item];
    return tally;
}

void Verify(const std::vector<int>& before, const std::vector<int>& after)
{
    if (!std::is_sorted(after.begin(), after.end()))
        throw std::logic_error("the items are out of order");
    if (Tally(before) != Tally(after))
        throw std::logic_error("items were lost");
}

} // namespace

std::string RunCommand(CMainFrame& frame, const SortCommand& command, const std::vector<int>& items)
{
    const SortCounts counts = frame.OnSort(command.algorithm, items);
    Verify(items, frame.Items());
    return std::string(command.name) + " sort: " + std::to_string(counts.comparisons) + " comparisons, " +
           std::to_string(counts.swaps) + " swaps";
}
