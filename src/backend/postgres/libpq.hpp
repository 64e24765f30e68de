#pragma once

#include "os/library.hpp"

#include <libpq-fe.h>

namespace dlock::postgres {

struct Libpq {
  os::Library library{"libpq.so.5", "libpq5"};
  DLOCK_IMPORT(PQbackendPID);
  DLOCK_IMPORT(PQcancel);
  DLOCK_IMPORT(PQclear);
  DLOCK_IMPORT(PQconnectPoll);
  DLOCK_IMPORT(PQconnectStartParams);
  DLOCK_IMPORT(PQconninfoFree);
  DLOCK_IMPORT(PQconninfoParse);
  DLOCK_IMPORT(PQconsumeInput);
  DLOCK_IMPORT(PQerrorMessage);
  DLOCK_IMPORT(PQfinish);
  DLOCK_IMPORT(PQflush);
  DLOCK_IMPORT(PQfreeCancel);
  DLOCK_IMPORT(PQfreemem);
  DLOCK_IMPORT(PQgetCancel);
  DLOCK_IMPORT(PQgetResult);
  DLOCK_IMPORT(PQgetvalue);
  DLOCK_IMPORT(PQisBusy);
  DLOCK_IMPORT(PQnfields);
  DLOCK_IMPORT(PQnotifies);
  DLOCK_IMPORT(PQntuples);
  DLOCK_IMPORT(PQresultErrorField);
  DLOCK_IMPORT(PQresultStatus);
  DLOCK_IMPORT(PQsendQueryParams);
  DLOCK_IMPORT(PQsetErrorVerbosity);
  DLOCK_IMPORT(PQsetNoticeReceiver);
  DLOCK_IMPORT(PQsetnonblocking);
  DLOCK_IMPORT(PQsocket);
  DLOCK_IMPORT(PQstatus);
  DLOCK_IMPORT(PQunescapeBytea);

  Libpq() { os::confine_openssl(); }
};

inline const Libpq& pq() {
  static const Libpq functions;
  return functions;
}

} // namespace dlock::postgres
