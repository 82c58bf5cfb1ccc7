/* Loads and unloads a library in two bursts. After each it prints how many KB of executable memory have no file. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static unsigned long generated_kb(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4200], rights[5];
    unsigned long start, end, inode, bytes = 0;
    while (fgets(line, sizeof line, maps))
        if (sscanf(line, "%lx-%lx %4s %*s %*s %lu", &start, &end, rights, &inode) == 4 && rights[2] == 'x' && !inode)
            bytes += end - start;
    fclose(maps);
    return bytes / 1024;
}

static void use(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    ((int (*)(int))dlsym(library, "alpha_work"))(1);
    dlclose(library);
}

int main(int argc, char **argv)
{
    for (int burst = 0; burst < 2; burst++) {
        for (int turn = 0; turn < 30; turn++) use(argv[1]);
        for (int turn = 0; turn < 5; turn++) usleep(600000), use(argv[1]);
        printf("generated %lu\n", generated_kb());
    }
}
