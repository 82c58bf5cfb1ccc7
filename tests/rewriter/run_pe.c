// Maps a 64-bit Windows program that imports nothing, and calls its entry, so that callgrind can watch it.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define FIELD(type, at) (*(type *)(at))

static char file[1 << 20];

int main(int argc, char **argv) {
    FILE *stream = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!stream || !fread(file, 1, sizeof file, stream))
        return 2;
    char *header = file + FIELD(uint32_t, file + 60), *optional = header + 24;
    void *base = FIELD(void *, optional + 24);
    uint32_t entry = FIELD(uint32_t, optional + 16), size = FIELD(uint32_t, optional + 56);
    char *image = mmap(base, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image != base)
        return 3;
    char *section = optional + FIELD(uint16_t, header + 20);
    for (int left = FIELD(uint16_t, header + 6); left; left--, section += 40) {
        uint32_t address = FIELD(uint32_t, section + 12), offset = FIELD(uint32_t, section + 20);
        memcpy(image + address, file + offset, FIELD(uint32_t, section + 16));
    }
    return ((int __attribute__((ms_abi)) (*)(void))(image + entry))();
}
