#include "io/tensor/pickle.h"

#include <utility>

namespace denoise::io {
namespace {

constexpr int kMaxPickleOpcodeCount = 1 << 20;  // about 25 per tensor

/// Named as in Python's pickletools.
enum PickleOpcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

/// Decodes a two's complement integer of any length. A negative or oversized value cannot be an
/// offset or a size, and becomes Kind::kOther.
Pickle::Object decode_pickle_long(std::string_view bytes) {
  if (bytes.size() > sizeof(int64_t) || (!bytes.empty() && (bytes.back() & 0x80) != 0)) return {};
  return {Pickle::Kind::kInteger, ByteCursor(bytes).read_integer(std::ssize(bytes))};
}

}  // namespace

int64_t Pickle::Object::get_integer() const {
  check_format(kind == Kind::kInteger, "expected an integer in the pickle, found another type");
  return integer;
}

const Pickle::Object& Pickle::Object::get_item(size_t index) const {
  check_format(index < items.size(), "a pickled container has {} items, expected at least {}",
               items.size(), index + 1);
  return *items[index];
}

const Pickle::Object& Pickle::Object::get_argument(size_t index) const {
  check_format(arguments != nullptr,
               "expected a call or persistent ID in the pickle, found another type");
  return arguments->get_item(index);
}

Pickle::Pickle(ByteCursor& cursor) {
  for (int opcode_count = 0; opcode_count < kMaxPickleOpcodeCount; ++opcode_count) {
    const auto opcode = static_cast<uint8_t>(cursor.read_integer(1));
    if (opcode == kStop) {
      check_stack_size(1);
      return;
    }
    const bool is_handled = handle_value_opcode(opcode, cursor) ||
                            handle_container_opcode(opcode) || handle_call_opcode(opcode, cursor) ||
                            handle_control_opcode(opcode, cursor);
    check_format(is_handled, "unsupported pickle opcode 0x{:02x} at byte {}", opcode,
                 cursor.get_offset() - 1);
  }
  throw InputError("the pickle has more than {} opcodes; combine its tensors with torch.stack",
                   kMaxPickleOpcodeCount);
}

bool Pickle::handle_value_opcode(uint8_t opcode, ByteCursor& cursor) {
  switch (opcode) {
    case kBinFloat:
      cursor.skip_bytes(sizeof(double));
      [[fallthrough]];
    case kNone:
    case kNewTrue:
    case kNewFalse:
      push_object({});
      return true;
    case kBinInt:
      push_object({Kind::kInteger, static_cast<int32_t>(cursor.read_integer(4))});
      return true;
    case kBinInt1:
    case kBinInt2:
      push_object({Kind::kInteger, cursor.read_integer(opcode == kBinInt1 ? 1 : 2)});
      return true;
    case kLong1:
      push_object(decode_pickle_long(cursor.read_bytes(cursor.read_integer(1))));
      return true;
    case kShortBinBytes:
    case kShortBinString:
    case kShortBinUnicode:
      push_object({.kind = Kind::kString, .text = cursor.read_bytes(cursor.read_integer(1))});
      return true;
    case kBinBytes:
    case kBinString:
    case kBinUnicode:
      push_object({.kind = Kind::kString, .text = cursor.read_bytes(cursor.read_integer(4))});
      return true;
    default:
      return false;
  }
}

bool Pickle::handle_container_opcode(uint8_t opcode) {
  switch (opcode) {
    case kEmptyTuple:
    case kEmptyList:
    case kEmptySet:
    case kEmptyDict:
      push_object({Kind::kContainer});
      return true;
    case kTuple1:
    case kTuple2:
    case kTuple3:
      push_object({.kind = Kind::kContainer, .items = pop_objects(opcode - kTuple1 + 1)});
      return true;
    case kTuple:
    case kFrozenSet:
      push_object({.kind = Kind::kContainer, .items = pop_to_mark()});
      return true;
    case kAppend:
    case kSetItem:
      extend_container(pop_objects(opcode == kAppend ? 1 : 2), opcode == kSetItem);
      return true;
    case kAppends:
    case kAddItems:
    case kSetItems:
      extend_container(pop_to_mark(), opcode == kSetItems);
      return true;
    default:
      return false;
  }
}

bool Pickle::handle_call_opcode(uint8_t opcode, ByteCursor& cursor) {
  switch (opcode) {
    case kGlobal:
      cursor.read_until('\n');  // module name
      push_object({.kind = Kind::kGlobal, .text = cursor.read_until('\n')});
      return true;
    case kStackGlobal:
      push_object({.kind = Kind::kGlobal, .text = pop_objects(2).back()->text});
      return true;
    case kReduce:
    case kNewObj: {
      const auto operands = pop_objects(2);
      push_object(
          {.kind = Kind::kCall, .text = operands.front()->text, .arguments = operands.back()});
      return true;
    }
    case kBinPersId:
      push_object({.kind = Kind::kPersistentId, .arguments = pop_object()});
      return true;
    default:
      return false;
  }
}

bool Pickle::handle_control_opcode(uint8_t opcode, ByteCursor& cursor) {
  switch (opcode) {
    case kProto:
    case kFrame:
      cursor.skip_bytes(opcode == kProto ? 1 : 8);
      return true;
    case kMark:
      marks_.push_back(stack_.size());
      return true;
    case kPop:
    case kBuild:  // discards the object's state, which the reader does not use
      pop_object();
      return true;
    case kPopMark:
      pop_to_mark();
      return true;
    case kMemoize:
      memo_.emplace(std::ssize(memo_), &get_top_object());
      return true;
    case kBinPut:
    case kLongBinPut:
      memo_.insert_or_assign(cursor.read_integer(opcode == kBinPut ? 1 : 4), &get_top_object());
      return true;
    case kBinGet:
    case kLongBinGet: {
      const int64_t memo_key = cursor.read_integer(opcode == kBinGet ? 1 : 4);
      const auto match = memo_.find(memo_key);
      check_format(match != memo_.end(), "the pickle references the undefined memo key {}",
                   memo_key);
      stack_.push_back(match->second);
      return true;
    }
    default:
      return false;
  }
}

void Pickle::check_stack_size(size_t min_object_count) const {
  check_format(stack_.size() >= min_object_count,
               "the pickle stack has {} objects, expected at least {}", stack_.size(),
               min_object_count);
}

void Pickle::push_object(Object object) {
  stack_.push_back(&objects_.emplace_back(std::move(object)));
}

Pickle::Object& Pickle::get_top_object() {
  check_stack_size(1);
  return *stack_.back();
}

Pickle::Object* Pickle::pop_object() {
  Object* object = &get_top_object();
  stack_.pop_back();
  return object;
}

std::vector<const Pickle::Object*> Pickle::pop_objects(size_t object_count) {
  check_stack_size(object_count);
  std::vector<const Object*> items(stack_.end() - static_cast<ptrdiff_t>(object_count),
                                   stack_.end());
  stack_.resize(stack_.size() - object_count);
  return items;
}

std::vector<const Pickle::Object*> Pickle::pop_to_mark() {
  check_format(!marks_.empty(), "expected a MARK on the pickle stack, found none");
  check_stack_size(marks_.back());
  const size_t object_count = stack_.size() - marks_.back();
  marks_.pop_back();
  return pop_objects(object_count);
}

void Pickle::extend_container(const std::vector<const Object*>& items, bool is_dictionary) {
  Object& container = get_top_object();
  container.items.insert(container.items.end(), items.begin(), items.end());
  container.is_dictionary = is_dictionary;
}

}  // namespace denoise::io
