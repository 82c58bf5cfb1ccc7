// A lambda on the line of the statement that passes it on.
#include <cstdio>
#include <string>

template <class Make> const std::string &cached(unsigned key, Make make) {
    static std::string entries[16];
    static unsigned keys[16];
    if (keys[key % 16] != key) entries[key % 16] = make(keys[key % 16] = key);
    return entries[key % 16];
}

int main(int argc, char **) {
    unsigned long turns = 0, made = 0, length = 0;
    for (unsigned seed = argc; turns < 5000; ++turns) {
        seed = seed * 1664525 + 1013904223;
        length += cached(seed >> 27, [&](unsigned key) { return ++made, std::string(key, 'x'); }).size(); /* passes it on */
    }
    std::printf("turns %lu\nmade %lu\nlength %lu\n", turns, made, length);
}
