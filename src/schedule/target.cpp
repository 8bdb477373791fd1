#include "schedule/target.h"
