/* With -DPLUGIN a plug-in; with -DLOADER a library that loads it; otherwise a program that uses that. */
#include <stdio.h>

#if defined PLUGIN
int plugged(int value) { return value + 1; }
#elif defined LOADER
#include <dlfcn.h>
int run_plugin(int calls) {
    int (*plugged)(int) = dlsym(dlopen("libplugin.so", RTLD_NOW), "plugged"), sum = 0;
    while (calls--)
        sum = plugged(sum);
    return sum;
}
#else
int run_plugin(int calls);
int main(void) { printf("%d\n", run_plugin(25)); }
#endif
