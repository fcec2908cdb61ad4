<EnclaveConfiguration>
  <ProdID>0</ProdID>
  <ISVSVN>0</ISVSVN>
  <!-- The core needs under 64 KiB of stack; the rest is for the SDK. -->
  <StackMaxSize>0x20000</StackMaxSize>
  <HeapMaxSize>@heap_bytes@</HeapMaxSize>
  <TCSNum>16</TCSNum>
  <TCSPolicy>1</TCSPolicy>
  <!-- The host can read all the memory of a debug enclave. -->
  <DisableDebug>1</DisableDebug>
</EnclaveConfiguration>
