#include "Dataset.h"

#include <cstdint>
#include <sstream>
#include <string>

namespace {

class Sensor {
public:
    // The mean of many noisy samples, as a real instrument would take it.
    int Read()
    {
        std::uint32_t sum = 0;
        for (int i = 0; i < 16; ++i)
            sum += Sample();
        return static_cast<int>(sum / 16);
    }

private:
    std::uint32_t Sample()
    {
        m_state = m_state * 1664525u + 1013904223u;
        return m_state >> 16;
    }

    std::uint32_t m_state = 2024;
};

std::string WriteReadings(int count)
{
    Sensor sensor;
    std::ostringstream text;
    for (int i = 0; i < count; ++i)
        text << "reading" << i << ' ' << sensor.Read() << '\n';
    return text.str();
}

std::vector<int> ParseReadings(const std::string& readings)
{
    std::istringstream text(readings);
    std::vector<int> values;
    std::string name;
    int value = 0;
    while (text >> name >> value)
        values.push_back(value);
    return values;
}

} // namespace

std::vector<int> LoadDataset(int count)
{
    return ParseReadings(WriteReadings(count));
}
