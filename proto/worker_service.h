// Names the methods of TensorFlow's WorkerService.
#pragma once

#define TR_WORKER_PATH(method) "/tensorflow.WorkerService/" method
