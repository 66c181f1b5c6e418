#pragma once

#include "worker/keyed.h"
