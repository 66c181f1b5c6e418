#include "graph/op.h"

#define ENTER_ATTRS "; T: type; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10"
#define TRANSFER_ATTRS                                                                            \
  "; tensor_name: string; send_device: string; send_device_incarnation: int; recv_device: string" \
  "; client_terminated: bool = false"
#define SEND "(tensor: T) -> (); T: type" TRANSFER_ATTRS
#define RECV "() -> (tensor: tensor_type); tensor_type: type" TRANSFER_ATTRS
#define CALL                                                                                       \
  "(args: Tin) -> (output: Tout); Tin: list(type); Tout: list(type); f: func; config: string = ''" \
  "; config_proto: string = ''; executor_type: string = ''"
#define IF                                                                                      \
  "(cond: Tcond, input: Tin) -> (output: Tout); Tcond: type; Tin: list(type); Tout: list(type)" \
  "; then_branch: func; else_branch: func; output_shapes: list(shape) = []"
#define CASE                                                                               \
  "(branch_index: int32, input: Tin) -> (output: Tout); Tin: list(type); Tout: list(type)" \
  "; branches: list(func) >= 1; output_shapes: list(shape) = []"
#define WHILE                                                                                         \
  "(input: T) -> (output: T); T: list(type); cond: func; body: func; output_shapes: list(shape) = []" \
  "; parallel_iterations: int = 10"

static const struct {
  tr_role_t role;
  const char *signature;
} builtins[] = {
    {TR_ROLE_CONST, "Const() -> (output: dtype); value: tensor; dtype: type"},
    {TR_ROLE_CONST, "HostConst() -> (output: dtype); value: tensor; dtype: type"},
    {TR_ROLE_PLACEHOLDER, "Placeholder() -> (output: dtype); dtype: type; shape: shape = ?"},
    {TR_ROLE_PLACEHOLDER, "PlaceholderV2() -> (output: dtype); dtype: type; shape: shape"},
    {TR_ROLE_IDENTITY, "Identity(input: T) -> (output: T); T: type"},
    {TR_ROLE_IDENTITY, "IdentityN(input: T) -> (output: T); T: list(type) >= 1"},
    {TR_ROLE_IDENTITY, "RefIdentity(input: ref T) -> (output: ref T); T: type"},
    {TR_ROLE_NO_OP, "NoOp() -> ()"},
    {TR_ROLE_TRIGGER, "ControlTrigger() -> ()"},
    {TR_ROLE_SWITCH, "Switch(data: T, pred: bool) -> (output_false: T, output_true: T); T: type"},
    {TR_ROLE_SWITCH, "RefSwitch(data: ref T, pred: bool) -> (output_false: ref T, output_true: ref T); T: type"},
    {TR_ROLE_SWITCH, "_SwitchN(data: T, output_index: int32) -> (outputs: num_outs*T); num_outs: int >= 1; T: type"},
    {TR_ROLE_MERGE, "Merge(inputs: N*T) -> (output: T, value_index: int32); T: type; N: int >= 1"},
    {TR_ROLE_MERGE, "RefMerge(inputs: ref N*T) -> (output: ref T, value_index: int32); T: type; N: int >= 1"},
    {TR_ROLE_ENTER, "Enter(data: T) -> (output: T)" ENTER_ATTRS},
    {TR_ROLE_ENTER, "RefEnter(data: ref T) -> (output: ref T)" ENTER_ATTRS},
    {TR_ROLE_EXIT, "Exit(data: T) -> (output: T); T: type"},
    {TR_ROLE_EXIT, "RefExit(data: ref T) -> (output: ref T); T: type"},
    {TR_ROLE_NEXT_ITERATION, "NextIteration(data: T) -> (output: T); T: type"},
    {TR_ROLE_NEXT_ITERATION, "RefNextIteration(data: ref T) -> (output: ref T); T: type"},
    {TR_ROLE_LOOP_COND, "LoopCond(input: bool) -> (output: bool)"},
    {TR_ROLE_SEND, "stateful Send" SEND},
    {TR_ROLE_SEND, "stateful _Send" SEND},
    {TR_ROLE_SEND, "stateful _HostSend" SEND},
    {TR_ROLE_RECV, "stateful Recv" RECV},
    {TR_ROLE_RECV, "stateful _Recv" RECV},
    {TR_ROLE_RECV, "stateful _HostRecv" RECV},
    {TR_ROLE_ARG, "stateful _Arg() -> (output: T); T: type; index: int >= 0"},
    {TR_ROLE_RETVAL, "stateful _Retval(input: T) -> (); T: type; index: int >= 0"},
    {TR_ROLE_CALL, "PartitionedCall" CALL},
    {TR_ROLE_CALL, "stateful StatefulPartitionedCall" CALL},
    {TR_ROLE_GRADIENT,
     "SymbolicGradient(input: Tin) -> (output: Tout); Tin: list(type) >= 1; Tout: list(type) >= 1; f: func"},
    {TR_ROLE_IF, "StatelessIf" IF},
    {TR_ROLE_IF, "stateful If" IF},
    {TR_ROLE_CASE, "StatelessCase" CASE},
    {TR_ROLE_CASE, "stateful Case" CASE},
    {TR_ROLE_WHILE, "StatelessWhile" WHILE},
    {TR_ROLE_WHILE, "stateful While" WHILE},
};

tr_status_t tr_ops_add_builtins(tr_ops_t *ops) {
  for (size_t i = 0; i < TR_COUNT_OF(builtins); i++) {
    TR_TRY(tr_ops_add(ops, builtins[i].signature, NULL));
    ops->all.items[ops->all.count - 1]->role = builtins[i].role;
  }
  return TR_OK;
}
