#pragma once

#include "backend/web/client.hpp"

namespace dlock::kubernetes {

struct Settings {
  web::Site site;
  std::string space;        // the namespace
  Secret token;             // may be missing
  bool is_pods_own = false; // the namespace

  // From the URL, and for k8s: from what the kubelet gives a pod.
  static Settings read(const StoreOptions& options);
};

// Whether Kubernetes takes it for a namespace, or for one dotted part of an object's name.
bool is_label(std::string_view text);

} // namespace dlock::kubernetes
