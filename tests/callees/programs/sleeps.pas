program sleeps;

procedure Sleep(milliseconds: Cardinal); stdcall; external 'kernel32.dll';

begin
  Sleep(0);
end.
