#include "runtime/commands/watcher.h"

_Thread_local Watcher *thread_watcher;
