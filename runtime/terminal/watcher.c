#include "runtime/terminal/watcher.h"

_Thread_local Watcher *thread_watcher;
