// Targets for the kernels that parse strings and files. Each variant is a small graph, which gets the bytes as the node
// `input` or as the file 'input'.
#include <sys/stat.h>
#include <zlib.h>

#include "base/clock.h"
#include "io/files/records.h"
#include "tensor/elements.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"
#include "tests/support/graphs.h"

#define STEP_TIMEOUT (10 * TR_SECOND)

typedef struct {
  const char *graph;
  tr_str_t example;   // Valid bytes to start from, unless there is a `maker`.
  const char *maker;  // A graph that makes valid bytes.
} reader_t;

#define SCALAR "input = Const() value=string:''\n"
#define VECTOR "input = Const() value=string(2):''\n"
#define FILE_NAME "name = Const() value=string:'input'\n"

static tr_status_t run_reader(const reader_t *readers, size_t count, tr_str_t input) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GraphDef *graph = test_graph_def(&arena, readers[fuzz_take_variant(&input, count)].graph);
  const Tensorflow__NodeDef *first = graph->node[0];
  if (strcmp(first->name, "input") != 0) fuzz_write_file("input", input);
  for (size_t i = 0; strcmp(first->name, "input") == 0 && i < first->n_attr; i++) {
    if (strcmp(first->attr[i]->key, "value") == 0)
      first->attr[i]->value->tensor->string_val[0] = tr_bytes_of_str(input);
    if (strcmp(first->attr[i]->key, "serialized_options") == 0) first->attr[i]->value->s = tr_bytes_of_str(input);
  }
  return fuzz_run_graph(graph, STEP_TIMEOUT, NULL);
}

static void seed_readers(const reader_t *readers, size_t count, fuzz_seeds_t *seeds) {
  for (size_t i = 0; i < count; i++) {
    TR_AUTO_ARENA arena = {0};
    TR_AUTO_TENSOR made = {0};
    if (readers[i].maker) fuzz_require(fuzz_run_graph(test_graph_def(&arena, readers[i].maker), STEP_TIMEOUT, &made));
    tr_str_t example = readers[i].maker ? tr_tensor_string(&made, 0) : readers[i].example;
    if (example.size) fuzz_seed(seeds, (int)i, example);
  }
}

#define TARGET(name)                                                                                   \
  static tr_status_t run_##name(tr_str_t input) { return run_reader(name, TR_COUNT_OF(name), input); } \
  static void seed_##name(fuzz_seeds_t *seeds) { seed_readers(name, TR_COUNT_OF(name), seeds); }       \
  const fuzz_target_t fuzz_##name = {#name, run_##name, seed_##name, .has_variants = true}

#define JSON_EXAMPLE                                                                                 \
  "{\"features\":{\"feature\":{\"i\":{\"int64_list\":{\"value\":[1,\"300\"]}},\"f\":{\"floatList\":" \
  "{\"value\":[0.5,\"NaN\"]}},\"s\":{\"bytes_list\":{\"value\":[\"YWI=\"]}}}}}"
#define BINARY_EXAMPLE "json = Const() value=string:'" JSON_EXAMPLE "'\nbinary = DecodeJSONExample(json)\n"
#define KEYS                                                                    \
  "none = Const() value=string(0)\nkeys = Const() value=string:['i','f','s']\n" \
  "i = Const() value=int64(0)\nf = Const() value=float(0)\ns = Const() value=string:''\n"
#define TYPES "=[int64,float,string]"
#define SPLITS "=[int32,int64,int64]"
#define LISTS                                                               \
  "\x12\x2e\x0a\x0f\x0a\x01i\x12\x0a\x0a\x04\x1a\x02\x08\x01\x0a\x02\x1a\0" \
  "\x0a\x0e\x0a\x01\x66\x12\x09\x0a\x07\x12\x05\x0d\0\0\x80?"               \
  "\x0a\x0b\x0a\x01s\x12\x06\x0a\x04\x0a\x02\x0a\0"

static const reader_t example[] = {
    {VECTOR "binary = DecodeJSONExample(input)", .example = FUZZ_BYTES(JSON_EXAMPLE)},
    {VECTOR KEYS "parsed = ParseExampleV2(input, none, keys, none, keys) num_sparse=3 sparse_types" TYPES
                 " Tdense=[] dense_shapes=[] ragged_value_types" TYPES " ragged_split_types" SPLITS,
     .maker = BINARY_EXAMPLE},
    {VECTOR KEYS
     "parsed = ParseExampleV2(input, none, none, keys, none, i, f, s) num_sparse=0 sparse_types=[] Tdense" TYPES
     " dense_shapes=[(2),(2),(-1)] ragged_value_types=[] ragged_split_types=[]",
     .maker = BINARY_EXAMPLE},
    {VECTOR KEYS "no = Const() value=bool(0)\n"
                 "parsed = ParseSequenceExampleV2(input, none, none, none, keys, keys, none, keys, no)"
                 " context_ragged_value_types" TYPES " context_ragged_split_types" SPLITS " Nfeature_list_sparse=3"
                 " feature_list_sparse_types" TYPES " feature_list_ragged_value_types" TYPES
                 " feature_list_ragged_split_types" SPLITS,
     .example = FUZZ_BYTES(LISTS)},
    {VECTOR
     "none = Const() value=string(0)\nkeys = Const() value=string:['f','s']\nyes = Const() value=bool(2):true\n"
     "parsed = ParseSequenceExampleV2(input, none, none, none, none, none, keys, none, yes) Nfeature_list_dense=2"
     " feature_list_dense_types=[float,string] feature_list_dense_shapes=[(),(1)]",
     .example = FUZZ_BYTES(LISTS)},
};
TARGET(example);

#define TENSOR_FIELDS                                                                                                \
  " message_type='tensorflow.TensorProto' field_names=['dtype','tensor_shape','float_val','int64_val','string_val']" \
  " output_types=[int32,string,double,int64,string]"
#define TENSOR_MESSAGE "\x08\x01\x12\0\x2a\x04\0\0\x80?\x52\x03\x01\xff\x01\x42\x01x\xfb\x01\x08\x01\xfc\x01"
// A FileDescriptorSet with the message M { optional int32 a = 1; }.
#define DESCRIPTORS "\x0a\x13\x0a\x01\x66\x22\x0e\x0a\x01M\x12\x09\x0a\x01\x61\x18\x01\x20\x01\x28\x05"

static const reader_t protos[] = {
    {VECTOR "fields = DecodeProtoV2(input)" TENSOR_FIELDS, .example = FUZZ_BYTES(TENSOR_MESSAGE)},
    {VECTOR "fields = DecodeProtoV2(input) sanitize=true" TENSOR_FIELDS, .example = FUZZ_BYTES(TENSOR_MESSAGE)},
    {VECTOR "fields = DecodeProtoV2(input) message_format='text'" TENSOR_FIELDS,
     .example = FUZZ_BYTES("dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: [1, -inf] string_val: 'a'")},
    {"message = Const() value=string:'\\010\\001'\nfields = DecodeProtoV2(message) message_type='M' field_names=['a']"
     " output_types=[int64] descriptor_source='input'",
     .example = FUZZ_BYTES(DESCRIPTORS)},
    {SCALAR "matrix = ParseTensor(input) out_type=variant\ndense = CSRSparseMatrixToDense(matrix) type=float\n"
            "square = SparseMatrixSparseMatMul(matrix, matrix) type=float transpose_b=true",
     .maker = "indices = Const() value=int64:[[0,0,1],[1,1,0]]\ndense = Const() value=float(2,2,3):[1]\n"
              "matrix = DenseToCSRSparseMatrix(dense, indices) T=float\nbytes = SerializeTensor(matrix) T=variant"},
};
TARGET(protos);

#define PIXELS "pixels = Const() value=uint8(9,10,3):[1,200,3,90]\n"
#define BMP "BM\0\0\0\0\0\0\0\0\x20\0\0\0\x28\0\0\0\x01\0\0\0\x02\0\0\0\x01\0\x18\0\0\0rgb\0RGB\0"
#define GIF_FRAME "!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0"
#define GIF "GIF89a\x02\0\x01\0\x80\0\0\0\0\0\xff\xff\xff" GIF_FRAME GIF_FRAME ";"

static const reader_t image[] = {
    {SCALAR "image = DecodeImage(input) dtype=float channels=4", .maker = PIXELS "file = EncodePng(pixels) T=uint8"},
    {SCALAR "image = DecodePng(input) dtype=uint16 channels=1",
     .maker = "pixels = Const() value=uint16(3,2,2):[1,60000]\nfile = EncodePng(pixels) T=uint16"},
    {SCALAR "image = DecodeJpeg(input) ratio=2 try_recover_truncated=true acceptable_fraction=0.1",
     .maker = PIXELS "file = EncodeJpeg(pixels) progressive=true"},
    {SCALAR "window = Const() value=int32:[1,2,5,7]\nimage = DecodeAndCropJpeg(input, window) channels=1\n"
            "shape = ExtractJpegShape(input)",
     .maker = PIXELS "file = EncodeJpeg(pixels)"},
    {SCALAR "image = DecodeBmp(input) channels=4", .example = FUZZ_BYTES(BMP)},
    {SCALAR "image = DecodeGif(input)", .example = FUZZ_BYTES(GIF)},
    {SCALAR "image = DecodeImage(input) expand_animations=false", .example = FUZZ_BYTES(GIF)},
};
TARGET(image);

#define SOUND "sound = Const() value=float(5,2):[0.5,-1]\nrate = Const() value=8000\nfile = EncodeWav(sound, rate)"
#define RF64                                                                                  \
  "RF64\xff\xff\xff\xffWAVEds64\x10\0\0\0\0\0\0\0\0\0\0\0\x06\0\0\0\0\0\0\0LIST\x01\0\0\0x\0" \
  "fmt \x1a\0\0\0\xfe\xff\x01\0\x40\x1f\0\0\0\0\0\0\x03\0\x18\0\x16\0\x18\0\0\0\0\0\x01\0"    \
  "data\xff\xff\xff\xffonetwo"

static const reader_t wav[] = {
    {SCALAR "sound = DecodeWav(input)", .maker = SOUND},
    {SCALAR "sound = DecodeWav(input) desired_channels=3 desired_samples=7", .example = FUZZ_BYTES(RF64)},
};
TARGET(wav);

#define TEXT "a\xc3\xa9 b,\xf0\x9f\x98\x80\x01\xff"

static const reader_t strings[] = {
    {VECTOR "f = Const() value=float:[1]\ni = Const() value=int32(0)\ns = Const() value=string:['']\n"
            "columns = DecodeCSV(input, f, i, s) OUT_TYPE=[float,int32,string] na_value='NA'",
     .example = FUZZ_BYTES("NA, -12,\"a,\"\"b\"")},
    {VECTOR "f = Const() value=double:[1]\ni = Const() value=int64:[1]\n"
            "columns = DecodeCSV(input, f, i) OUT_TYPE=[double,int64] select_cols=[0,2] use_quote_delim=false",
     .example = FUZZ_BYTES("1.5e3,x,7")},
    {VECTOR "real = StringToNumber(input)\nwhole = StringToNumber(input) out_type=uint64",
     .example = FUZZ_BYTES(" 12 ")},
    {VECTOR "bytes = DecodeBase64(input)", .example = FUZZ_BYTES("YW_-Yg==")},
    {VECTOR "size = Const() value=8\nraw = DecodeRaw(input) out_type=int16 little_endian=false\n"
            "padded = DecodePaddedRaw(input, size) out_type=float",
     .example = FUZZ_BYTES("abcd")},
    {VECTOR "points = UnicodeDecodeWithOffsets(input) input_encoding='UTF-8' replace_control_characters=true\n"
            "wide = UnicodeTranscode(input) input_encoding='UTF-16' output_encoding='UTF-8' errors='ignore'",
     .example = FUZZ_BYTES(TEXT)},
    {VECTOR "from = Const() value=-2\nsize = Const() value=3\nend = Substr(input, from, size) unit='UTF8_CHAR'\n"
            "upper = StringUpper(input) encoding='utf-8'\ncomma = Const() value=string:','\n"
            "words = StringSplitV2(input, comma)\nbare = StringStrip(input)",
     .example = FUZZ_BYTES("a\xc3\xa9 b,c")},
    {SCALAR "text = Const() value=string:['abab','b\\303\\251']\nmatch = RegexFullMatch(text, input)\n"
            "replaced = RegexReplace(text, input, input)",
     .example = FUZZ_BYTES("(a|[b-d]{1,2})*?")},
    {SCALAR "text = Const() value=string:'abab'\npattern = Const() value=string:'(a)(x)?'\n"
            "replaced = RegexReplace(text, pattern, input)",
     .example = FUZZ_BYTES("<\\1\\2\\\\>")},
    {SCALAR "tensor = ParseTensor(input) out_type=string",
     .maker = "tensor = Const() value=string:['a','bc']\nbytes = SerializeTensor(tensor) T=string"},
    {VECTOR "merged = MergeSummary(input) N=1", .example = FUZZ_BYTES("\x0a\x05\x15\0\0\x80?")},
    {"input = OptionsDataset(set) serialized_options='' output_types=[int64] output_shapes=[()]\n"
     "zero = Const() value=int64:0\nset = TensorDataset(zero) Toutput_types=[int64] output_shapes=[()]\n"
     "def keep(total:int64,item:int64)\nreturn total=int64\n"
     "all = ReduceDataset(input, zero) f=&keep Tstate=[int64] Targuments=[] output_types=[int64] output_shapes=[()]",
     .example = FUZZ_BYTES("\x1a\x04\x08\0\x48\x01")},
};
TARGET(strings);

#define WORDS(dtype) SCALAR "words = DecodeRaw(input) out_type=" dtype "\ntable = Const() value=float(3,2):[1,2,3]\n"
#define WORD(low_byte) low_byte "\0\0\0"
#define ONE_AS_FLOAT "\0\0\x80\x3f"
// Two rows from three terms, with starts, columns and weights.
#define ROW_MAP \
  WORD("\2")    \
  WORD("\3")    \
  WORD("\3")    \
  WORD("\7")    \
  ONE_AS_FLOAT WORD("\0") WORD("\1") WORD("\3") WORD("\2") WORD("\0") WORD("\1") ONE_AS_FLOAT ONE_AS_FLOAT ONE_AS_FLOAT

static const reader_t embeddings[] = {
    {WORDS("int32") "rows = _LookUpRows(table, words) T=float Ttable=float",
     .example = FUZZ_BYTES(WORD("\3") WORD("\2") WORD("\2") WORD("\2") WORD("\2") WORD("\0") ROW_MAP)},
    {WORDS("int32") "rows = _UnpackRows(words, table)",
     .example = FUZZ_BYTES(WORD("\2") WORD("\1") WORD("\2") ROW_MAP)},
    {WORDS("int64") "parts = _Unbundle(words) T=[float,int8]",
     .maker = "a = Const() value=float(3,2)\nb = Const() value=int8:[1,2,3]\nbundle = _Bundle(a, b) T=[float,int8]\n"
              "bytes = Bitcast(bundle) T=int64 type=uint8\nflat = Const() value=int32:[-1]\n"
              "vector = Reshape(bytes, flat) T=uint8\ntext = SerializeTensor(vector) T=uint8\n"
              "start = Const() value=-192\nsize = Const() value=192\ncontent = Substr(text, start, size)"},
};
TARGET(embeddings);

// The dataset `set` is saved after two elements, and restored for four more.
#define OF_ANY " output_types=[int64] output_shapes=[(-1)]\n"
#define OF_INTS " output_types=[int64] output_shapes=[()]\n"
#define OVER(stages)                                                                                                 \
  "zero = Const() value=int64:0\none = Const() value=int64:1\nthree = Const() value=int64:3\n"                       \
  "many = Const() value=int64:30\nno = Const() value=bool:false\nrange = RangeDataset(zero, many, one)" OF_INTS      \
  "def same(x:int64)\ny = Neg(x) T=int64\nreturn y:y:0=int64\n"                                                      \
  "def key(x:int64)\ntwo = Const() value=int64:2\ny = FloorMod(x, two:output:0) T=int64\nreturn y:z:0=int64\n"       \
  "def size(x:int64)\ny = Const() value=int64:3\nreturn y:output:0=int64\n"                                          \
  "def sum(x:int64,y:int64)\nz = AddV2(x, y) T=int64\nreturn z:z:0=int64\n"                                          \
  "def inner(x:variant)\nreturn x=variant\ndef group(k:int64,x:variant)\nreturn x=variant\n"                         \
  "def run(x:int64)\ny = TensorDataset(x) Toutput_types=[int64] output_shapes=[()]\nreturn "                         \
  "y:handle:0=variant\n" stages "kept = IgnoreErrorsDataset(set)" OF_INTS "batches = BatchDataset(kept, one)" OF_ANY \
  "iterator = AnonymousIteratorV3()" OF_ANY "start = MakeIterator(batches, iterator)\n"
#define NEXT(name, after) name " = IteratorGetNextAsOptional(iterator, ^" after ")" OF_ANY
#define SAVED(stages)                                                                                                 \
  {                                                                                                                   \
    SCALAR OVER(stages) "state = ParseTensor(input) out_type=variant\n"                                             \
   "restore = DeserializeIterator(iterator, state, ^start)\n" NEXT("a", "restore") NEXT("b", "a") NEXT("c", "b")   \
       NEXT("d", "c") "again = SerializeIterator(iterator, ^d)",                                                   \
   .maker = OVER(stages) NEXT("a", "start") NEXT("b", "a")                                                         \
       "state = SerializeIterator(iterator, ^b)\nbytes = SerializeTensor(state) T=variant" \
  }
#define CALLING(function) " f=&" function " Targuments=[]" OF_INTS

static const reader_t iterator[] = {
    SAVED("name = Const() value=string:''\ncache = CacheDataset(range, name)" OF_INTS
          "mixed = ShuffleDataset(cache, three, one, one)" OF_INTS "set = RepeatDataset(mixed, three)" OF_INTS),
    SAVED("mapped = ParallelMapDatasetV2(range, three)" CALLING(
        "same") "pairs = BatchDataset(mapped, three)" OF_ANY "other = RebatchDatasetV2(pairs, many, no)" OF_ANY
                "set = UnbatchDataset(other)" OF_INTS),
    SAVED("windows = WindowDataset(range, three, one, one, no)" OF_INTS
          "set = ParallelInterleaveDatasetV3(windows, one, one, three)" CALLING("inner")),
    SAVED("sets = ParallelMapDatasetV2(range, one)" CALLING("run") "ahead = PrefetchDataset(sets, one)" OF_INTS
                                                                   "set = InterleaveDataset(ahead, three, one)" CALLING(
                                                                       "inner")),
    SAVED("set = GroupByWindowDataset(range) key_func=&key reduce_func=&group window_size_func=&size"
          " Tkey_func_other_arguments=[] Treduce_func_other_arguments=[] Twindow_size_func_other_arguments=[]" OF_INTS),
    SAVED("sums = GroupByReducerDataset(range) key_func=&same init_func=&same reduce_func=&sum finalize_func=&same"
          " Tkey_func_other_arguments=[] Tinit_func_other_arguments=[] Treduce_func_other_arguments=[]"
          " Tfinalize_func_other_arguments=[]" OF_INTS "set = UniqueDataset(sums)" OF_INTS),
    SAVED(
        "seeds = DummySeedGenerator()\npart = ShardDataset(range, three, one)" OF_INTS
        "both = ConcatenateDataset(part, range)" OF_INTS "mixed = GlobalShuffleDataset(both, one, one, seeds)" OF_INTS
        "turns = MapDataset(range)" CALLING("key") "set = DirectedInterleaveDataset(turns, mixed, range) N=2" OF_INTS),
};
TARGET(iterator);

// `filling` gives the resource `held` some state, and ends in a node `filled`. `using` follows the node `restore`. Only
// ops that never wait can be used there, so the state is saved again in any case.
#define PAIR "one = Const() value=int64:1\npair = Const() value=float:[1,2]\n"
#define RESTORED(making, filling, using)                                                                              \
  {                                                                                                                   \
    SCALAR PAIR making                                                                                                \
        "state = ParseTensor(input) out_type=variant\n"                                                               \
        "restore = _DeserializeResource(held, state)\n" using "again = _SerializeResource(held, ^restore)",           \
        .maker =                                                                                                      \
            PAIR making filling "state = _SerializeResource(held, ^filled)\nbytes = SerializeTensor(state) T=variant" \
  }
#define CLOSED_QUEUE(op, attrs, components, types)                                                                \
  RESTORED("held = " op "()" attrs "\n", "filled = QueueEnqueueV2(held, " components ") Tcomponents=" types "\n", \
           "close = QueueCloseV2(held, ^restore)\ntwo = Const() value=2\n"                                        \
           "taken = QueueDequeueUpToV2(held, two, ^close) component_types=" types "\n")
#define AREA " dtypes=[float] shared_name='area'\n"

// The bytes are the states of 8 buckets, a key and a value.
#define TABLE_PART(part, dtype, after)                                                                           \
  "decoded" part " = DecodeRaw(parts:" part ") out_type=" dtype "\nshape" part " = Shape(decoded" part           \
  ") out_type=int64 T=" dtype "\nfill" part " = _FillTable(table, shape" part ", zero, decoded" part ", ^" after \
  ") T=" dtype " part=" part "\n"

static const reader_t resources[] = {
    CLOSED_QUEUE("RandomShuffleQueueV2", " component_types=[float] shapes=[(2)] seed=1", "pair", "[float]"),
    CLOSED_QUEUE("PaddingFIFOQueueV2", " component_types=[float] shapes=[(-1)]", "pair", "[float]"),
    CLOSED_QUEUE("PriorityQueueV2", " component_types=[float] shapes=[(2)]", "one, pair", "[int64,float]"),
    RESTORED("held = _StageHandle()" AREA, "filled = Stage(pair)" AREA,
             "more = Stage(pair, ^restore)" AREA "taken = Unstage(^more)" AREA),
    RESTORED("held = _MapHandle()" AREA "all = Const() value=int32:[0]\n",
             "filled = MapStage(one, all, pair) fake_dtypes=[float]" AREA,
             "zero = Const() value=int64:0\nmore = MapStage(zero, all, pair, ^restore) fake_dtypes=[float]" AREA
             "taken = MapUnstageNoKey(all, ^more)" AREA),
    RESTORED("barrier = Barrier() component_types=[float,float] shapes=[(),()]\nheld = _ResourceNamed(barrier)\n"
             "keys = Const() value=string:['a','b']\n",
             "filled = BarrierInsertMany(barrier, keys, pair) T=float component_index=0\n",
             "more = BarrierInsertMany(barrier, keys, pair, ^restore) T=float component_index=1\n"
             "close = BarrierClose(barrier, ^more) cancel_pending_enqueues=true\ntwo = Const() value=2\n"
             "taken = BarrierTakeMany(barrier, two, ^close) component_types=[float,float] allow_small_batch=true\n"),
    RESTORED("sum = SparseConditionalAccumulator() dtype=float shape=(9)\nheld = _ResourceNamed(sum)\n"
             "rows = Const() value=int64:[3,5]\nlate = Const() value=int64:9223372036854775807\n",
             "filled = SparseAccumulatorApplyGradient(sum, one, rows, pair, rows) dtype=float has_known_shape=false\n",
             "more = SparseAccumulatorApplyGradient(sum, late, rows, pair, rows, ^restore) dtype=float"
             " has_known_shape=false\nfirst = Const() value=1\n"
             "taken = SparseAccumulatorTakeGradient(sum, first, ^more) dtype=float\n"),
    RESTORED("held = IdentityReaderV2()\n", "filled = ReaderResetV2(held)\n", ""),
    {SCALAR
     "zero = Const() value=int64:0\nstarts = Const() value=int32:[0,8,16]\nsizes = Const() value=int32:[8,8,8]\n"
     "cut = Substr(input, starts, sizes)\nparts = Unpack(cut) T=string num=3\n"
     "table = MutableHashTableV2() key_dtype=int64 value_dtype=int64\n" TABLE_PART("0", "uint8", "table")
         TABLE_PART("1", "int64", "fill0") TABLE_PART(
             "2", "int64", "fill1") "more = LookupTableInsertV2(table, shape0, shape0, ^fill2) Tin=int64 Tout=int64\n"
                                    "all = LookupTableExportV2(table, ^more) Tkeys=int64 Tvalues=int64",
     .example = FUZZ_BYTES("\x80\0\1\0\0\0\0\0"
                           "\0\0\0\0\0\0\0\0"
                           "\7\0\0\0\0\0\0\0")},
};
TARGET(resources);

#define ZERO "zero = Const() value=int64:0\n"
#define DATASET(op, compression, more_inputs)                       \
  FILE_NAME ZERO "compression = Const() value=string:'" compression \
                 "'\n"                                              \
                 "two = Const() value=int64:2\nset = " op "(name, " more_inputs ")\n" DRAIN("record:string")
#define DRAIN(arguments)             \
  "def count(total:int64," arguments \
  ")\nreturn total=int64\n"          \
  "all = ReduceDataset(set, zero) f=&count Tstate=[int64] Targuments=[] output_types=[int64] output_shapes=[()]"
#define CSV(header, selected, excluded)                                                                                \
  FILE_NAME ZERO "none = Const() value=string:''\nsize = Const() value=int64:1\nheader = Const() value=bool:" header   \
                 "\ncomma = Const() value=string:','\nyes = Const() value=bool:true\nna = Const() value=string:'NA'\n" \
                 "selected = Const() value=int64" selected "\nexcluded = Const() value=int64" excluded                 \
                 "\nf = Const() value=float:1\n"                                                                       \
                 "set = CSVDatasetV2(name, none, size, header, comma, yes, na, selected, none, f, excluded)"           \
                 " output_types=[string,float] output_shapes=[(),()]\n" DRAIN("s:string,f:float")
#define LINES "one\t1\r\ntwo\t2\nthree\t3"

enum { TFRECORDS, DEFLATED_TFRECORDS, DEFLATED_STRING, SNAPPY_TFRECORDS };

static const reader_t records[] = {
    [TFRECORDS] = {.graph = DATASET("TFRecordDataset", "", "compression, zero")},
    [DEFLATED_TFRECORDS] = {.graph = DATASET("TFRecordDataset", "ZLIB", "compression, zero")},
    [DEFLATED_STRING] = {.graph = SCALAR "bytes = DecodeCompressed(input) compression_type='ZLIB'"},
    [SNAPPY_TFRECORDS] = {.graph = DATASET("TFRecordDataset", "SNAPPY", "compression, zero")},
    {CSV("false", "(0)", "(0)"), .example = FUZZ_BYTES("\xef\xbb\xbf\"a\"\"\r\n,\",1.5\r\nb,NA\r,\n")},
    {CSV("true", ":[1,3]", "(0)"), .example = FUZZ_BYTES("a,b,\"c\",d\n0,x,\"\",-2e3,5")},
    {CSV("false", "(0)", ":[0,2]"), .example = FUZZ_BYTES("0,x,y,7\n")},
    {DATASET("TextLineDataset", "", "compression, zero"), .example = FUZZ_BYTES(LINES)},
    {DATASET("TextLineDataset", "GZIP", "compression, zero"),
     .example = FUZZ_BYTES("\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xe4\x02\0\x07\xa1\xea\xdd\x02\0\0\0")},
    {DATASET("FixedLengthRecordDatasetV2", "", "two, two, two, zero, compression"), .example = FUZZ_BYTES("hh1122ff")},
    {FILE_NAME "table = HashTableV2() key_dtype=string value_dtype=int64\n"
               "fill = InitializeTableFromTextFileV2(table, name) key_index=0 value_index=1",
     .example = FUZZ_BYTES(LINES)},
    {"classes = Const() value=int64:[[0]]\nsampled = FixedUnigramCandidateSampler(classes) num_true=1 num_sampled=2"
     " unique=true range_max=3 vocab_file='input'",
     .example = FUZZ_BYTES("a,1\nb,0.5\nc,2\n")},
};

static tr_status_t run_records(tr_str_t input) { return run_reader(records, TR_COUNT_OF(records), input); }

static void seed_records(fuzz_seeds_t *seeds) {
  seed_readers(records, TR_COUNT_OF(records), seeds);
  TR_AUTO_BUF file = {0};
  tr_tfrecord_append(&file, tr_str("first"));
  tr_tfrecord_append(&file, tr_str(""));
  fuzz_seed(seeds, TFRECORDS, tr_buf_str(&file));
  TR_AUTO_BUF block = {0};  // Of Snappy, with its size and then one literal.
  tr_buf_append(&block, (char[]){0, 0, 0, (char)(file.size + 2), (char)file.size, (char)((file.size - 1) << 2)}, 6);
  tr_buf_append(&block, file.data, file.size);
  fuzz_seed(seeds, SNAPPY_TFRECORDS, tr_buf_str(&block));
  char deflated[128];
  uLongf size = sizeof deflated;
  compress((Bytef *)deflated, &size, (const Bytef *)file.data, file.size);
  fuzz_seed(seeds, DEFLATED_TFRECORDS, (tr_str_t){deflated, size});
  fuzz_seed(seeds, DEFLATED_STRING, (tr_str_t){deflated, size});
}

const fuzz_target_t fuzz_records = {"records", run_records, seed_records, .has_variants = true};

enum { METADATA, SHARD, SNAPSHOT_PARTS };

#define SAVED_TYPES " output_types=[int64,string] output_shapes=[(),(2)]\n"

static const char *const snapshot_paths[SNAPSHOT_PARTS] = {"snapshot.metadata", "r/00000000.shard/00000000.snapshot"};

static void append_snapshot_part(int part, tr_buf_t *out_bytes) {
  static const tr_str_t metadata = FUZZ_BYTES("\x12\1r\x20\2\x2a\2\x09\7\x30\1\xc0\x3e\1");
  static const tr_str_t tensors[] = {FUZZ_BYTES("\x08\x09\x12\0\x22\x08\7\0\0\0\0\0\0\0"),
                                     FUZZ_BYTES("\x08\7\x12\4\x12\2\x08\2\x22\3\1\0x")};
  if (part == METADATA) tr_buf_append(out_bytes, metadata.data, metadata.size);
  for (size_t i = 0; part == SHARD && i < TR_COUNT_OF(tensors); i++) tr_tfrecord_append(out_bytes, tensors[i]);
}

// The input replaces one file of a saved dataset.
static tr_status_t load_snapshot(tr_str_t input) {
  static const char graph[] = ZERO
      "folder = Const() value=string:'.'\n"
      "def same(shard:variant)\nreturn shard=variant\n"
      "def read(shards:variant)\n"
      "flat = FlatMapDataset(shards) f=&same Targuments=[]" SAVED_TYPES
      "return flat:handle:0=variant\n"
      "set = LoadDataset(folder) reader_func=&read Treader_func_args=[]" SAVED_TYPES DRAIN("i:int64,s:string");
  mkdir("r", S_IRWXU);
  mkdir("r/00000000.shard", S_IRWXU);
  size_t replaced = fuzz_take_variant(&input, SNAPSHOT_PARTS);
  for (int part = 0; part < SNAPSHOT_PARTS; part++) {
    TR_AUTO_BUF valid = {0};
    append_snapshot_part(part, &valid);
    fuzz_write_file(snapshot_paths[part], (size_t)part == replaced ? input : tr_buf_str(&valid));
  }
  TR_AUTO_ARENA arena = {0};
  return fuzz_run_graph(test_graph_def(&arena, graph), STEP_TIMEOUT, NULL);
}

static void seed_snapshots(fuzz_seeds_t *seeds) {
  for (int part = 0; part < SNAPSHOT_PARTS; part++) {
    TR_AUTO_BUF valid = {0};
    append_snapshot_part(part, &valid);
    fuzz_seed(seeds, part, tr_buf_str(&valid));
  }
}

const fuzz_target_t fuzz_snapshot = {"snapshot", load_snapshot, seed_snapshots, .has_variants = true};
