#pragma once

#include "rendezvous/global/transfer_ends.h"
