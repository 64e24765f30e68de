#include "backend/local/backend.hpp"

#include "backend/local/lock_file.hpp"
#include "backend/local/page.hpp"
#include "backend/local/presence.hpp"
#include "backend/queue/storage.hpp"
#include "net/url.hpp"
#include "os/digest.hpp"
#include "os/files.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <set>
#include <utility>

namespace dlock::local {

namespace {

using queue::Snapshot;

constexpr std::string_view k_suffix = ".lock";
constexpr const char* k_bookmark = "sweep.bookmark";
constexpr std::string_view k_hashed = "+"; // which percent-encoding never leaves

std::string file_name(const std::string& key) {
  constexpr size_t k_longest = 200;
  const std::string encoded = percent_encode(key);
  return cat(encoded.size() <= k_longest ? encoded : cat(k_hashed, to_hex(os::sha256(key))),
             k_suffix);
}

class LocalStorage final : public queue::Storage {
public:
  explicit LocalStorage(std::string path) : m_path(std::move(path)) {}

  void before_fork() override {
    try {
      presence();
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): the first attempt reports it
    }
  }

  Snapshot read(const std::string& key, Detail /*detail*/, const Deadline& deadline) override {
    Page page = Page::decode(file(key).read(deadline));
    drop_dead(page);
    return snapshot_of(page);
  }

  Snapshot enter(const Claim& claim, Duration patience, const Deadline& deadline) override {
    presence().announce(claim.owner);
    Snapshot snapshot;
    edit(claim.key, false, deadline, [&](Page& page) {
      const StoreTime expiry = store_time() + patience;
      Entry* const entry = page.find(claim.owner);
      if (entry == nullptr) {
        // Which saves a second attempt, unless an earlier one may have missed a ring.
        if (!std::exchange(m_has_entered, true) && !page.entries.empty()) {
          presence().install_bell(claim.owner);
        }
        page.entries.push_back({claim.owner, ++page.last_position, expiry, true,
                                queue::Claimant::of(claim, store_time()).encode()});
      } else if (entry->expires) {
        entry->expires = std::max(*entry->expires, expiry);
      }
      snapshot = snapshot_of(page);
      return true;
    });
    return snapshot;
  }

  bool commit(const std::string& key, const Snapshot& base, const queue::Change& change,
              const Deadline& deadline) override {
    const bool committed = edit(key, change.durable, deadline, [&](Page& page) {
      if ((change.record && page.version != base.version) ||
          (change.promotion && !promote(page, *change.promotion))) {
        return false;
      }
      std::erase_if(page.entries,
                    [&](const Entry& e) { return std::ranges::contains(change.removed, e.owner); });
      if (change.record) {
        page.record = *change.record;
        page.version = page.record.empty() ? 0 : page.version + 1;
      }
      return true;
    });
    if (committed) {
      std::ranges::for_each(change.woken,
                            [this](const std::string& owner) { presence().ring(owner); });
      std::ranges::for_each(change.removed,
                            [this](const std::string& owner) { presence().remove_bell(owner); });
    }
    return committed;
  }

  // The kernel keeps a run's ticket alive, so there is something to write only without a run.
  bool extend(const Claim& claim, const Deadline& deadline) override {
    return claim.has_process || edit(claim.key, true, deadline, [&claim](Page& page) {
             Entry* const entry = page.find(claim.owner);
             if (entry != nullptr) {
               entry->expires =
                   std::max(entry->expires.value_or(StoreTime()), store_time() + claim.lease);
             }
             return entry != nullptr;
           });
  }

  void await(std::span<const Claim> claims, const queue::Watched& watched,
             const Deadline& deadline) override {
    Strings owners;
    for (const auto& [key, tickets] : watched) {
      for (const queue::Ticket& ticket : tickets) {
        if (!ticket.is_unguarded) {
          owners.push_back(ticket.who.owner);
        }
      }
    }
    presence().await(claims.front().owner, owners, deadline);
  }

  void survey(const ListQuery& query, Duration patience, const Visitor& visit) override {
    const auto names = os::entries(folder().fd(), ".");
    if (!names) {
      throw folder().failure("list", "");
    }
    const Strings keys = keys_of(*names, {now() + patience});
    for (const std::string& key : std::set(keys.begin(), keys.end())) {
      if (query.wanted(key)) {
        visit(key, read(key, Detail::display, {now() + patience}));
      }
    }
  }

  // It goes on where the last sweep ended, since listing a large folder would take all the time.
  size_t sweep(const Judge& is_obsolete, const Deadline& deadline) override {
    std::optional<Strings> names;
    LockFile(folder(), k_bookmark)
        .update(
            [&](const std::string& bookmark) {
              int64_t position = to_integer(bookmark).value_or(0);
              names = os::some_entries(folder().fd(), position, queue::k_sweep_size);
              return position != 0 ? cat(position) : "";
            },
            false, deadline);
    return sweep_among(keys_of(names.value_or(Strings()), deadline), is_obsolete, deadline);
  }

  std::vector<Finding> diagnose(const Claim& /*trial*/, const Deadline& /*deadline*/) override {
    struct statfs system{};
    fstatfs(folder().fd(), &system);
    const std::string& path = folder().path();
    if (system.f_type == TMPFS_MAGIC) {
      return {{Finding::Level::warning, "folder",
               path + " is in memory, so a reboot forgets dedupe marks", "use a folder on a disk"}};
    }
    if (system.f_type == NFS_SUPER_MAGIC) {
      return {{Finding::Level::warning, "folder",
               path + " is on NFS, and this store is for one host",
               "use a local disk, or a server"}};
    }
    return {{Finding::Level::ok, "folder", path}};
  }

private:
  const Folder& folder() { return m_folder ? *m_folder : m_folder.emplace(m_path); }
  Presence& presence() { return m_presence ? *m_presence : m_presence.emplace(folder()); }

  Strings keys_of(const Strings& names, const Deadline& deadline) {
    Strings found;
    for (const std::string& name : names) {
      if (name.ends_with(k_suffix)) {
        found.push_back(
            name.starts_with(k_hashed)
                ? Page::decode(LockFile(folder(), name).read(deadline)).key
                : percent_decode(name.substr(0, name.size() - k_suffix.size())).value_or(""));
      }
    }
    std::erase(found, "");
    return found;
  }

  // The last file stays open, since a run usually has one key.
  LockFile& file(const std::string& key) {
    if (!m_file || m_open_key != key) {
      m_file.emplace(folder(), file_name(key));
      m_open_key = key;
    }
    return *m_file;
  }

  bool edit(const std::string& key, bool durable, const Deadline& deadline,
            const std::function<bool(Page&)>& change) {
    bool changed = false;
    file(key).update(
        [&](const std::string& text) -> std::optional<std::string> {
          Page page = Page::decode(text);
          page.key = key;
          for (const std::string& owner : drop_dead(page)) {
            presence().remove_bell(owner);
          }
          changed = change(page);
          if (!changed) {
            return std::nullopt;
          }
          return page.entries.empty() && page.record.empty() ? "" : page.encode();
        },
        durable, deadline);
    return changed;
  }

  // Asking the kernel is slow in a long queue, so waiters behind a live one are left to expire.
  Strings drop_dead(Page& page) {
    Strings dead;
    bool saw_live_waiter = false;
    std::erase_if(page.entries, [&, time = store_time()](const Entry& entry) {
      const bool is_waiter = entry.expires && entry.needs_process;
      const bool is_dead = (entry.expires && *entry.expires <= time) ||
                           (entry.needs_process && !(is_waiter && saw_live_waiter) &&
                            !presence().is_alive(entry.owner));
      saw_live_waiter = saw_live_waiter || (is_waiter && !is_dead);
      if (is_dead) {
        dead.push_back(entry.owner);
      }
      return is_dead;
    });
    return dead;
  }

  static bool promote(Page& page, const queue::Change::Promotion& promotion) {
    const Claim& claim = *promotion.claim;
    Entry* const entry = page.find(claim.owner);
    if (entry == nullptr || entry->position != promotion.ticket->position) {
      return false;
    }
    entry->position = promotion.position;
    entry->needs_process = claim.has_process;
    entry->expires = claim.has_process ? std::nullopt : std::optional(store_time() + claim.lease);
    std::ranges::stable_sort(page.entries, {}, &Entry::position);
    return true;
  }

  static Snapshot snapshot_of(const Page& page) {
    Snapshot snapshot{wall_clock(), page.record, page.version};
    snapshot.tickets.reserve(page.entries.size());
    for (const Entry& entry : page.entries) {
      snapshot.tickets.push_back(
          {queue::Claimant::decode(entry.claimant), entry.position,
           entry.expires ? std::optional(*entry.expires - store_time()) : std::nullopt, "",
           !entry.needs_process});
    }
    return snapshot;
  }

  std::string m_path;
  std::optional<Folder> m_folder;
  std::optional<Presence> m_presence;
  std::optional<LockFile> m_file;
  std::string m_open_key;
  bool m_has_entered = false;
};

} // namespace

std::unique_ptr<Backend> open(const StoreOptions& options) {
  std::string_view path = cut(options.url, ":").after.value_or("");
  path.remove_prefix(path == "//" || path.starts_with("///") ? 2 : 0);
  // A relative path would be another folder under cron.
  if (!path.empty() && (!path.starts_with('/') || path.starts_with("//"))) {
    throw bad_url("write local: for this user's own folder, or local:/DIR with a full path");
  }
  return queue::make_backend(std::make_unique<LocalStorage>(std::string(path)));
}

} // namespace dlock::local
