#include <libpq-fe.h>

#include "cli/late/late_library.hpp"

constexpr const char* library = "libpq.so.5";

WEIR_LATE(library, PQclear, 1)
WEIR_LATE(library, PQconnectPoll, 1)
WEIR_LATE(library, PQconnectStartParams, 3)
WEIR_LATE(library, PQconninfoFree, 1)
WEIR_LATE(library, PQconninfoParse, 2)
WEIR_LATE(library, PQconsumeInput, 1)
WEIR_LATE(library, PQerrorMessage, 1)
WEIR_LATE(library, PQescapeIdentifier, 3)
WEIR_LATE(library, PQfinish, 1)
WEIR_LATE(library, PQflush, 1)
WEIR_LATE(library, PQfreemem, 1)
WEIR_LATE(library, PQgetResult, 1)
WEIR_LATE(library, PQgetvalue, 3)
WEIR_LATE(library, PQisBusy, 1)
WEIR_LATE(library, PQntuples, 1)
WEIR_LATE(library, PQpingParams, 3)
WEIR_LATE(library, PQputCopyData, 3)
WEIR_LATE(library, PQputCopyEnd, 2)
WEIR_LATE(library, PQresultErrorField, 2)
WEIR_LATE(library, PQresultErrorMessage, 1)
WEIR_LATE(library, PQresultStatus, 1)
WEIR_LATE(library, PQsendQueryParams, 8)
WEIR_LATE(library, PQsetNoticeProcessor, 3)
WEIR_LATE(library, PQsetnonblocking, 2)
WEIR_LATE(library, PQsocket, 1)
WEIR_LATE(library, PQstatus, 1)
