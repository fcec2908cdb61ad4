# A script: from DUMP, which sgx_sign wrote, it writes to OUT what specconv-verify is given.
file(READ ${DUMP} dump)

function(read_digest heading result)
  string(REGEX MATCH "${heading}:\n((0x[0-9a-f][0-9a-f][ \n]*)+)" found "${dump}")
  string(REGEX REPLACE "0x|[ \n]" "" digits "${CMAKE_MATCH_1}")
  string(LENGTH "${digits}" count)
  if(NOT count EQUAL 64)
    message(FATAL_ERROR "${DUMP} has no 32 bytes under ${heading}")
  endif()
  set(${result} ${digits} PARENT_SCOPE)
endfunction()

read_digest("enclave_hash.m" measurement)
read_digest("mrsigner->value" signer)
file(CONFIGURE OUTPUT ${OUT} CONTENT [[
{
  "measurement": "@measurement@",
  "signer": "@signer@",
  "mode": "@MODE@",
  "lvi": "@LVI@"
}
]])
