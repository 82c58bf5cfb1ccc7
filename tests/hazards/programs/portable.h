/* Threads, time, libraries and assembly functions, alike on Linux and Windows, in 32 and 64 bits. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A function written wholly in assembly. Its one argument is in the register ARGUMENT. */
#if defined(__i386__)
#define ASSEMBLY __attribute__((naked, noinline, fastcall))
#define ARGUMENT "%ecx"
#elif defined(_WIN32)
#define ASSEMBLY __attribute__((naked, noinline))
#define ARGUMENT "%ecx"
#else
#define ASSEMBLY __attribute__((naked, noinline))
#define ARGUMENT "%edi"
#endif

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define EXPORT __declspec(dllexport)
#define THREAD_RESULT DWORD WINAPI
typedef HANDLE thread_handle;
#define start_thread(handle, body, argument) CHECK((handle) = CreateThread(0, 0, body, argument, 0, 0))
#define join_thread(handle) (WaitForSingleObject(handle, INFINITE), CloseHandle(handle))
#define sleep_ms(ms) Sleep(ms)
#define open_library(name) ((void *)LoadLibraryA("lib" name ".dll"))
#define find_function(library, name) ((void *)GetProcAddress((HMODULE)(library), name))
#define close_library(library) FreeLibrary((HMODULE)(library))

static inline long long now_ns(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (long long)(ticks.QuadPart * 1e9 / rate.QuadPart);
}

#else

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define EXPORT
#define THREAD_RESULT void *
typedef pthread_t thread_handle;
#define start_thread(handle, body, argument) CHECK(pthread_create(&(handle), 0, body, argument) == 0)
#define join_thread(handle) pthread_join(handle, 0)
#define sleep_ms(ms) usleep((ms) * 1000)
#define open_library(name) dlopen("lib" name ".so", RTLD_NOW)
#define find_function(library, name) dlsym(library, name)
#define close_library(library) dlclose(library)

static inline long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#endif
