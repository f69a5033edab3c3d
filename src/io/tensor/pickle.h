#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "io/parsing.h"

namespace denoise::io {

/// A Python pickle of protocol 2 to 5, parsed as data. Imports and calls are recorded and never
/// executed. Immutable after construction. InputErrors do not include the file's path.
class Pickle {
 public:
  enum class Kind : uint8_t {
    kOther,
    kInteger,
    kString,
    kContainer,
    kGlobal,
    kCall,
    kPersistentId
  };

  /// The Pickle owns all objects. References between them may be cyclic.
  struct Object {
    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string_view text{};            // a string, or the name of a global or a called function
    const Object* arguments = nullptr;  // a kCall's tuple, or a kPersistentId's value
    std::vector<const Object*> items{};
    bool is_dictionary = false;  // `items` alternates between keys and values

    // These accessors throw InputError if the object has no integer, or no item or argument at
    // `index`.
    [[nodiscard]] int64_t get_integer() const;
    [[nodiscard]] const Object& get_item(size_t index) const;
    [[nodiscard]] const Object& get_argument(size_t index) const;
  };

  /// Consumes one pickle from `cursor`, whose buffer must outlive this object.
  explicit Pickle(ByteCursor& cursor);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Object& get_root() const { return *stack_.back(); }
  [[nodiscard]] const std::deque<Object>& get_objects() const { return objects_; }

 private:
  // Each handler processes one category of opcodes, and returns false for any other opcode.
  bool handle_value_opcode(uint8_t opcode, ByteCursor& cursor);
  bool handle_container_opcode(uint8_t opcode);
  bool handle_call_opcode(uint8_t opcode, ByteCursor& cursor);
  bool handle_control_opcode(uint8_t opcode, ByteCursor& cursor);

  void check_stack_size(size_t min_object_count) const;
  void push_object(Object object);
  Object& get_top_object();
  Object* pop_object();
  std::vector<const Object*> pop_objects(size_t object_count);
  std::vector<const Object*> pop_to_mark();
  void extend_container(const std::vector<const Object*>& items, bool is_dictionary);

  std::deque<Object> objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;  // the stack size at each MARK
  std::map<int64_t, Object*> memo_;
};

}  // namespace denoise::io
