/* Adds up the processor time of a CPython process's threads while they hold its lock. It is loaded by LD_PRELOAD.
 *
 * CPython signals one condition each time that a thread takes the lock, and another each time that it lets go. The
 * first signal in a process is a taking. The sum, in nanoseconds, is kept in the file $LOCK_CLOCK_FOLDER/<pid>.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*signal_condition)(pthread_cond_t *);
static char *taken, *released;
static int64_t *sum;
static __thread int64_t since;

static int64_t thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void begin(pthread_cond_t *first) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", getenv("LOCK_CLOCK_FOLDER"), getpid());
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *sum)) abort();
    sum = mmap(NULL, sizeof *sum, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    signal_condition = dlsym(RTLD_NEXT, "pthread_cond_signal");
    taken = (char *)first;
    released = taken - sizeof(pthread_mutex_t) - sizeof(pthread_cond_t); /* By the layout of `_gil_runtime_state`. */
}

int pthread_cond_signal(pthread_cond_t *condition) {
    if (!taken) begin(condition);
    if ((char *)condition == taken) since = thread_time();
    int result = signal_condition(condition);
    if ((char *)condition == released) __atomic_add_fetch(sum, thread_time() - since, __ATOMIC_RELAXED);
    return result;
}
