#pragma once

#include "io/files/user_files.h"
