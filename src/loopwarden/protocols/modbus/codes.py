"""The numbers of the Modbus specification. The decoy and the simulator speak by them too."""

MODBUS_PORT = 502
MAX_MESSAGE = 260
MAX_UMAS_MESSAGE = 1040  # Blocks of a program have up to 1,022 bytes.
MIN_MESSAGE = 8
READ_COILS, READ_DISCRETE, READ_HOLDING, READ_INPUT, WRITE_COIL, WRITE_REGISTER = 1, 2, 3, 4, 5, 6
DIAGNOSTICS, WRITE_COILS, WRITE_REGISTERS, REPORT_SERVER_ID = 8, 15, 16, 17
WRITE_FILE, MASK_WRITE, READ_WRITE, ENCAPSULATED = 21, 22, 23, 43
UMAS = 90  # Carries the engineering protocol of Schneider Electric.
EXCEPTION_BIT = 0x80
COIL_ON = 0xFF00
