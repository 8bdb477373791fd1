#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace frit::runtime {

/// A map that forgets the entries used longest ago. It is not thread-safe.
///
/// A key spells out a graph or a kernel, so its length also stands for the size of its value.
template <typename Value>
class LruCache {
  struct Entry {
    std::string key;
    Value value;
  };

 public:
  using Entries = std::list<Entry>;

  LruCache(size_t most_entries, size_t most_key_bytes)
      : most_entries_(most_entries), most_key_bytes_(most_key_bytes) {}

  /// A copy of the value, or a default one if the key is absent.
  Value find(std::string_view key) {
    if (entries_.empty() || entries_.front().key != key) {  // a loop's repeat needs no hashing
      const auto found = index_.find(key);
      if (found == index_.end()) {
        return {};
      }
      entries_.splice(entries_.begin(), entries_, found->second);
    }
    return entries_.front().value;
  }

  /// Replaces any earlier value. The newest entry stays, however large it is. Returns what it
  /// drops, for a caller that must release its lock first.
  Entries insert(std::string_view key, Value value) {
    Entries dropped;
    if (const auto found = index_.find(key); found != index_.end()) {
      drop(found->second, dropped);
    }
    entries_.push_front({std::string(key), std::move(value)});
    key_bytes_ += key.size();
    index_.emplace(entries_.front().key, entries_.begin());
    while (entries_.size() > 1 &&
           (entries_.size() > most_entries_ || key_bytes_ > most_key_bytes_)) {
      drop(std::prev(entries_.end()), dropped);
    }
    return dropped;
  }

  template <typename Predicate>
  void erase_if(const Predicate& is_unwanted) {
    Entries dropped;
    for (auto next = entries_.begin(); next != entries_.end();) {
      if (const auto entry = next++; is_unwanted(entry->value)) {
        drop(entry, dropped);
      }
    }
  }

  void clear() {
    index_.clear();
    entries_.clear();
    key_bytes_ = 0;
  }

 private:
  using Position = typename Entries::iterator;

  void drop(Position entry, Entries& dropped) {
    key_bytes_ -= entry->key.size();
    index_.erase(entry->key);
    dropped.splice(dropped.end(), entries_, entry);
  }

  size_t most_entries_;
  size_t most_key_bytes_;
  size_t key_bytes_ = 0;
  /// The one used last comes first.
  Entries entries_;
  std::unordered_map<std::string_view, Position> index_;
};

}  // namespace frit::runtime
